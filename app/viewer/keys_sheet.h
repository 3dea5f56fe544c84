#pragma once

class QMainWindow;

namespace stepscope {

// Lists the shortcuts of the window's menus beside the mouse and keys of each view. Does not block.
void show_keys_sheet(QMainWindow& window);

}  // namespace stepscope
