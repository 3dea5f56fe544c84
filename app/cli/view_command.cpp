#include "app/cli/commands.h"
#include "app/cli/load.h"
#include "app/cli/viewer_program.h"
#include "model/format/error.h"

namespace stepscope {

int view_command(const std::vector<std::string>& sources) {
  std::vector<std::string> words;
  for (const std::string& source : sources) {
    // The window reports what goes wrong there, and ssh asks for a password only once.
    if (!source.starts_with("ssh://")) check_readable(source);
    words.push_back(as_operand(source));
  }
  if (!has_display()) {
    throw Error(
        "there is no display to open a window on; set DISPLAY, or use `stepscope report` or "
        "`stepscope screenshot` (see `stepscope --help`)");
  }
  exec_viewer(words);
}

}  // namespace stepscope
