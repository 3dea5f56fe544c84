// Says each kind of failure once, from any thread.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "model/format/ids.h"

namespace stepscope {

enum class Failure : std::uint8_t { Encoding, Disk, HungDisk, Socket, SnapshotBudget, Count };

inline constexpr const char* kHungDiskWarning =
    "the capture's disk is not responding, so the capture is incomplete; record to a local disk";

class Warnings {
 public:
  explicit Warnings(std::function<void(const std::string&)> warn) : warn_(std::move(warn)) {}

  void once(Failure failure, const char* message) noexcept {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(said_[raw(failure)], true) || !warn_) return;
    try {
      warn_(message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is no one left to tell.
    }
  }

  // False, with a warning, if `action` throws.
  bool attempt(Failure failure, const auto& action) noexcept {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      once(failure, error.what());
      return false;
    }
  }

  // For a thread that is left behind, and so may outlive what the callback uses.
  void silence() {
    const std::scoped_lock lock(mutex_);
    warn_ = nullptr;
  }

 private:
  std::mutex mutex_;
  std::function<void(const std::string&)> warn_;
  std::array<bool, raw(Failure::Count)> said_{};
};

}  // namespace stepscope
