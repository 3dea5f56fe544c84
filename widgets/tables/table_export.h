// A table as text: its rows as sorted and filtered, collapsed ones too, and the columns that are shown.
#pragma once

namespace stepscope {

class RowView;

void add_export_actions(RowView& view);  // Copy and Save as CSV, in its context menu.

}  // namespace stepscope
