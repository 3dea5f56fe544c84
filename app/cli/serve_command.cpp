#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "app/cli/commands.h"
#include "model/analysis/printable.h"
#include "model/format/error.h"
#include "model/format/hex.h"
#include "model/format/user_files.h"
#include "model/remote/run_survey.h"
#include "model/remote/stdio_gateway.h"
#include "model/remote/tcp_gateway.h"
#include "model/sources/capture_files.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPollInterval{100};

std::string the_running_capture() {
  const std::vector<std::string> running = noted_runs(is_being_recorded);
  if (running.size() == 1) return running.front();
  if (running.empty())
    throw Error("no run is going on; start one, or name a capture, as in ssh://HOST/~/a.stepscope");
  throw Error(fmt::format("{} runs are going on; name one, as in ssh://HOST{}: {}", running.size(),
                          running.front(), fmt::join(running, ", ")));
}

std::string capture_folder(std::string path) {
  if (path.empty()) return the_running_capture();
  const char* home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) path.replace(0, 1, home);
  std::error_code error;
  const std::string folder = fs::canonical(path, error);
  if (error) throw Error("cannot read " + path + ": " + error.message() + "; check the path");
  if (!holds_capture(folder))
    throw Error(path + " is not a capture folder; copy a packed capture or a trace to the viewer's machine");
  return folder;
}

}  // namespace

int serve_command(const ServeArguments& arguments) {
  if (arguments.stdio) {
    serve_over_stdio(capture_folder(from_hex(arguments.capture_hex).value_or("")));
    return 0;
  }
  if (!arguments.address.starts_with("tcp://"))
    throw Error("serve needs --listen tcp://HOST:PORT; over ssh it needs no server: `stepscope ssh://HOST`");
  const std::string folder = capture_folder(arguments.capture);
  TcpGateway gateway(arguments.address);
  std::fprintf(stderr, "stepscope: serving %s at %s\n", printable(folder).c_str(),
               gateway.public_address().c_str());
  while (true) gateway.serve(folder, kPollInterval);
}

}  // namespace stepscope
