#include "app/cli/run/run_options.h"

#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "app/cli/installation.h"
#include "app/cli/run/process.h"
#include "model/format/error.h"
#include "model/format/size_limit.h"

namespace stepscope {
namespace {

constexpr std::array<option, 11> kOptions = {{{"output", required_argument, nullptr, 'o'},
                                              {"join", no_argument, nullptr, 'j'},
                                              {"no-gui", no_argument, nullptr, 'n'},
                                              {"detail", required_argument, nullptr, 'd'},
                                              {"listen", required_argument, nullptr, 'l'},
                                              {"watch-nan", no_argument, nullptr, 'w'},
                                              {"snapshot", required_argument, nullptr, 's'},
                                              {"snapshot-every", required_argument, nullptr, 'e'},
                                              {"max-size", required_argument, nullptr, 'm'},
                                              {"help", no_argument, nullptr, 'h'},
                                              {}}};

[[noreturn]] void refuse_usage(const std::string& cause) {
  throw Error(cause + "; see `stepscope run --help`");
}

bool is_positive_number(const std::string& text) {
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' && number > 0;
}

void apply_option(int code, const std::string& word, RunOptions& options) {
  const std::string value = optarg != nullptr ? optarg : "";
  if (code == '?') refuse_usage("unknown option " + word);
  if (code == ':' || (optarg != nullptr && (value.empty() || value == "--"))) {
    refuse_usage(word + " needs a value");
  }
  if (code == 'd' && value != "auto" && value != "all") refuse_usage("--detail is auto or all, not " + value);
  if (code == 'e' && !is_positive_number(value))
    refuse_usage("--snapshot-every is a number of steps, not " + value);
  if (code == 'm') parse_size_limit(value);

  if (code == 'l' && value.starts_with("ssh://"))
    throw Error(
        "ssh needs no --listen; leave it out, and run `stepscope ssh://HOST` on the viewer's machine");

  if (code == 'o') options.capture_path = value;
  if (code == 'j') options.join = true;
  if (code == 'n') options.gui = false;
  if (code == 'd') options.detail = value;
  if (code == 'l') (value.starts_with("tcp://") ? options.tcp_address : options.address) = value;
  if (code == 'w') options.watch_nan = true;
  if (code == 's') options.snapshot_patterns += value + '\n';
  if (code == 'e') options.snapshot_every = value;
  if (code == 'm') options.max_size = value;
  if (code == 'h') options.help = true;
}

void check_script(const std::string& script) {
  if (!script.ends_with(".py")) {
    throw Error(script + " is not a .py script; to run any other command, put `--` before it");
  }
  if (access(script.c_str(), R_OK) != 0) {
    const std::string cause = std::strerror(errno);
    throw Error("cannot read the script " + script + ": " + cause + "; check its path");
  }
}

std::string required_python() {
  if (const auto python = find_python()) return *python;
  throw Error("there is no python on PATH; activate the environment that has torch");
}

void check_command(const std::string& program) {
  if (find_program(program)) return;
  throw Error("cannot run " + program + ": no such executable; " +
              (program.ends_with(".py") ? "for a script, leave out `--`" : "check its name and PATH"));
}

// After `torchrun --nproc-per-node 2 train.py`, "train" says more than "torchrun".
std::string name_hint(const std::vector<std::string>& command) {
  const auto script =
      std::ranges::find_if(command, [](const std::string& word) { return word.ends_with(".py"); });
  return script != command.end() ? *script : command.front();
}

}  // namespace

std::string_view run_usage() {
  return R"(Runs a training script, or any command, and records it.

usage: stepscope run [OPTION...] SCRIPT.py [ARG...]
       stepscope run [OPTION...] -- COMMAND [ARG...]

  -o, --output CAPTURE  the folder to record into, which must not exist (default: a new name here)
  --join                let CAPTURE exist, so that the nodes of one job can all record into it
  --no-gui              do not open the window
  --detail auto|all     record the operators of a sample of steps (default), or of every step
  --listen ADDRESS      where viewers connect: ipc://PATH, or tcp://HOST:PORT after `stepscope keys`
                        (default: a private socket, which `stepscope ssh://HOST` reaches too)
  --watch-nan           check every operator of every step for NaN and Inf
  --snapshot PATTERN    keep the values of the matching tensors, as in 'blocks.*.weight'; may be repeated
  --snapshot-every N    every N steps (default: 100)
  --max-size SIZE       keep the capture under this, dropping the oldest detail first (default: 10GB)
  -h, --help            show this text

The command's arguments, input, output, signals and exit code are its own.

Examples:
  stepscope run train.py --epochs 3
  stepscope run --watch-nan -o nan.stepscope train.py
  stepscope run --no-gui -- torchrun --nproc-per-node 2 train.py
)";
}

RunOptions parse_run_options(std::span<char* const> arguments) {
  std::string program = "run";
  std::vector<char*> words = {program.data()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  const int count = static_cast<int>(words.size());

  RunOptions options;
  // "+" stops at the first word that is not an option, and ":" leaves the messages to us.
  for (optind = 1; optind < count;) {
    const std::string word = words[optind];
    const int code = getopt_long(count, words.data(), "+:o:h", kOptions.data(), nullptr);
    if (code == -1) break;
    apply_option(code, word, options);
  }
  if (options.help) return options;
  if (options.join && options.capture_path.empty()) refuse_usage("--join needs -o CAPTURE");
  if (!options.snapshot_every.empty() && options.snapshot_patterns.empty())
    refuse_usage("--snapshot-every needs --snapshot PATTERN");

  options.command.assign(words.begin() + optind, words.end());
  if (options.command.empty()) refuse_usage("name a script to run, or a command after `--`");
  if (std::string_view(words[optind - 1]) == "--") {
    check_command(options.command.front());
  } else {
    check_script(options.command.front());
    options.command.insert(options.command.begin(), required_python());
  }
  options.name_hint = name_hint(options.command);
  return options;
}

}  // namespace stepscope
