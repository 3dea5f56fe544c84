#include <cstdlib>

#include "app/cli/commands.h"
#include "app/cli/load.h"
#include "app/cli/viewer_program.h"
#include "model/format/error.h"

namespace stepscope {

int screenshot_command(const ScreenshotArguments& arguments) {
  if (!arguments.output.ends_with(".png")) {
    throw Error("cannot write a screenshot to " + arguments.output + "; give it the ending .png");
  }
  check_readable(arguments.source);

  std::vector<std::string> words{"--screenshot", as_operand(arguments.output)};
  const auto pass_on = [&](const char* option, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {option, value});
  };
  pass_on("--view", arguments.view);
  pass_on("--size", arguments.size);
  pass_on("--theme", arguments.theme);
  pass_on("--select", arguments.select);
  if (arguments.step) pass_on("--step", std::to_string(*arguments.step));
  words.push_back(as_operand(arguments.source));
  setenv("QT_QPA_PLATFORM", "offscreen", 1);
  exec_viewer(words);
}

}  // namespace stepscope
