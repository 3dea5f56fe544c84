#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

struct RunOptions {
  bool help = false;
  bool gui = true;
  std::string capture_path;  // Empty to pick a name.
  bool join = false;         // Other nodes record into it too.
  std::string detail = "auto";
  bool watch_nan = false;
  std::string snapshot_patterns;  // One a line.
  std::string snapshot_every;     // Empty for the default.
  std::string max_size;           // Empty for the default.
  std::string address;            // Empty for a private one.
  std::string tcp_address;        // Empty for none.
  std::vector<std::string> command;
  std::string name_hint;
};

std::string_view run_usage();

// Throws Error for bad usage, and for a script or command that is not there.
RunOptions parse_run_options(std::span<char* const> arguments);

}  // namespace stepscope
