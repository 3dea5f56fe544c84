// Phrases that the messages of several sources share.
#pragma once

#include <cstdint>
#include <string>

#include "model/format/error.h"

namespace stepscope {

// "1 frame", "2 frames"
inline std::string counted(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

inline Error newer_format_error(const std::string& source) {
  return Error(source + " is in a newer format than this Stepscope reads; update Stepscope");
}

}  // namespace stepscope
