// Turns one process's records into frames, writes them to the capture folder and serves them to viewers.
// Called from one thread, the recorder's drain. Files and the socket belong to a thread of its own, so no
// call waits for a disk or a viewer. In a forked child, leak it: neither call nor destroy it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "model/format/definitions.h"
#include "model/format/detail.h"
#include "model/format/summary.h"

namespace stepscope {

struct PublisherOptions {
  std::string capture_path;                      // An existing folder, shared by the processes of a run.
  std::string address;                           // Where viewers connect; empty for none.
  std::function<void(const std::string&)> warn;  // Once for each kind of failure, from any thread.
};

class Publisher {
 public:
  // Throws Error if the folder cannot be written. A socket that cannot be bound is only a warning.
  explicit Publisher(PublisherOptions options);
  // Writes what is queued and closes. Waits at most a moment for viewers: they finish from the folder.
  ~Publisher();

  void publish(const Definitions& definitions);
  void publish(Summary summary);  // Fills in the frame counts.
  // False if the queue is full and the detail was dropped.
  [[nodiscard]] bool publish(const Detail& detail);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
