// Keeps the capture folder under its size limit while one stream is written to it. It works in passes, on a
// thread of its own that sleeps through a short run. Called from the one thread that writes.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "capture/retention/allowance.h"

namespace stepscope {

class FolderKeeper {
 public:
  FolderKeeper(std::string folder, StreamId stream, std::uint64_t max_bytes);  // Throws Error.

  // Before each write. Waits while the passes are behind. Throws Error if the folder is over its limit and
  // cannot be made smaller.
  void admit(std::uint64_t bytes);
  void ask_for_pass();

  Allowance allowance() const { return {share_bytes_}; }
  std::uint64_t passes() const { return passes_; }

 private:
  void run(std::stop_token stop);
  std::string pass(std::stop_token stop);
  std::uint64_t bytes_between_passes() const;
  void ask_for_pass_while_locked();

  const std::string folder_;
  const StreamId stream_;
  const std::uint64_t max_bytes_;
  std::atomic<std::uint64_t> share_bytes_;
  std::atomic<std::uint64_t> passes_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::uint64_t admitted_bytes_ = 0;
  // What the above was when the latest pass was asked for, and when the latest finished one began.
  std::uint64_t asked_at_bytes_ = 0;
  std::uint64_t checked_bytes_ = 0;
  bool is_pass_due_ = false;
  std::string refusal_;  // Why nothing may be written. Empty while there is room.

  std::jthread thread_;
};

}  // namespace stepscope
