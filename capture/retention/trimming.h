// Makes a capture folder smaller, whichever process wrote what. It knows only what the files say, so any
// writer can do it for all: for ranks on other nodes, and for processes that have ended.
#pragma once

#include <cstdint>
#include <stop_token>
#include <string>

namespace stepscope {

// The rest of the limit is for what is written meanwhile.
constexpr std::uint64_t trimmed_bytes(std::uint64_t max_bytes) { return max_bytes / 16 * 13; }

// Takes from the largest stream until the folder is down to trimmed_bytes(), if it can. Returns its size.
// Throws Error if the folder cannot be changed.
std::uint64_t trim_folder(const std::string& folder, std::uint64_t max_bytes, std::stop_token stop = {});

}  // namespace stepscope
