// Serves one stream to any number of viewers, each at its own pace.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "capture/publish/live_log.h"
#include "model/format/socket.h"

namespace stepscope {

// What one viewer has been sent, and so what it gets next.
class Subscription {
 public:
  Subscription(const LiveLog& log, Subscribe request);

  // Definitions, what was evicted, summaries, tensors newer than the subscription, the newest detail, older
  // detail, and older tensors. Null when nothing is left, or while the next is being read from the disk.
  FramePtr next_frame();
  bool is_waiting() const { return is_waiting_; }  // For the disk, after a null frame.

 private:
  FramePtr take_evicted();
  void extend_to_now();

  const LiveLog& log_;
  Cursor sent_;
  // Without `follow`, the counts when it began.
  std::uint64_t definitions_limit_;
  std::uint64_t summary_limit_;
  std::uint64_t detail_limit_;
  std::uint64_t tensor_limit_;
  std::uint64_t older_tensors_;
  SequenceSet sent_summaries_;
  std::uint64_t sent_evictions_ = 0;  // The sequence number of the last Evicted frame.
  LiveLog::Reader summary_reader_;
  LiveLog::Reader new_tensor_reader_;
  LiveLog::Reader edge_reader_;
  LiveLog::Reader old_detail_reader_;
  LiveLog::Reader old_tensor_reader_;
  bool is_waiting_ = false;
};

class ViewerServer {
 public:
  // Throws Error if the address cannot be bound.
  ViewerServer(const std::string& address, const LiveLog& log, StreamId stream, std::string capture_path,
               std::chrono::milliseconds expiry);

  // Answers requests and sends a bounded amount to each viewer. True if there is more to send at once.
  bool serve();
  // What viewers have asked of the job since the last call.
  std::vector<Command> take_commands() { return std::exchange(commands_, {}); }
  void wait(int descriptor, std::chrono::milliseconds timeout) { socket_.wait(descriptor, timeout); }

 private:
  using Clock = std::chrono::steady_clock;

  struct Viewer {
    Subscription subscription;
    std::uint64_t subscription_number = 0;
    std::int64_t credit_bytes = 0;
    bool has_caught_up = false;
    Clock::time_point heard_at;
  };

  void answer(const std::string& name, Request request);
  // False if the viewer is to be forgotten. If it returns, it subscribes again with its cursor.
  bool feed(const std::string& name, Viewer& viewer, bool& has_more);
  bool send_status(const std::string& name, std::uint64_t subscription_number, const Viewer* viewer);

  ServerSocket socket_;
  const LiveLog& log_;
  StreamId stream_;
  std::string capture_path_;
  std::chrono::milliseconds expiry_;
  std::map<std::string, Viewer> viewers_;
  std::vector<Command> commands_;
};

}  // namespace stepscope
