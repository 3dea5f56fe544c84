// A thread fit for someone else's process: no signal is ever delivered to it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "model/format/file_descriptor.h"

namespace stepscope {

// Throws Error.
std::thread start_guest_thread(const char* name, std::function<void()> body);

// Does `work`, which must not throw, on a thread that is left behind if it takes longer.
void wait_at_most(std::chrono::milliseconds patience, std::function<void()> work);

class BackgroundThread {
 public:
  BackgroundThread();
  // Asks the body to stop and waits for it, so declare this after everything that the body uses.
  ~BackgroundThread();

  // The body must not throw.
  void start(std::function<void()> body);
  void wake();

  // For the body. The descriptor is readable from wake() until clear_wake().
  bool stopping() const { return stopping_; }
  int wake_descriptor() const { return wake_.get(); }
  void clear_wake();
  void sleep(std::chrono::milliseconds timeout) const;

 private:
  FileDescriptor wake_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace stepscope
