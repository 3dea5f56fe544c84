// One recording: its tables, its step tracker, and the drain thread that feeds the publisher.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "capture/publish/publisher.h"
#include "capture/recorder/destination.h"
#include "capture/recorder/event_log.h"
#include "capture/recorder/step_tracker.h"

namespace stepscope {

class TensorSender;

// Threads keep it alive past stop(), since they may be inside a callback; by then it holds little.
class Recorder {
 public:
  explicit Recorder(const ss_options& options);  // Throws Error.

  void start(ThreadWriter& writer);
  void stop();  // Returns once everything is on disk, or the disk is found to have hung.

 private:
  void drain_until_stopped();
  bool wait_for_next_drain();
  void pass_on_commands(TensorSender& sender);

  std::unique_ptr<Destination> destination_;
  std::unique_ptr<Publisher> publisher_;
  std::thread drain_thread_;
  std::mutex stop_mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;

 public:
  const std::string capture_path;
  const std::string address;
  const ss_torch& torch;
  const ss_front_end front_end;
  EventLog log;
  // Recursive, because the front end defines modules from within list_slots().
  std::recursive_mutex tracker_mutex;
  StepTracker tracker;
};

}  // namespace stepscope
