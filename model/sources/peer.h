// A viewer's conversation with one server: a training process, or the directory of a run.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "model/format/address.h"
#include "model/format/socket.h"
#include "model/sources/reading.h"

namespace stepscope {

class Peer {
 public:
  Peer(std::shared_ptr<ViewerContext> context, const std::string& address, Reading& reading);

  // Passes on the frames that have arrived, for a bounded time, and says what is due. Never waits.
  // The call that first sets status() asks for no frames yet.
  // With many `peers` in all, it pings less often.
  void exchange(std::size_t peers = 1);

  // Goes out with the next exchange(). A stalled process is spared all but the latest commands.
  void ask(const Command& command);

  // The latest answer.
  const std::optional<Status>& status() const { return status_; }
  bool is_process() const { return status_ && !status_->is_directory; }
  bool has_caught_up() const { return has_caught_up_; }
  // It has exited or died, and all that it sent has been passed on.
  bool is_gone() const { return is_gone_; }
  // It is there but does not answer.
  bool is_stalled() const;
  ViewerSocket& socket() { return socket_; }

 private:
  using Clock = std::chrono::steady_clock;

  // True if nothing more is waiting.
  bool receive();
  bool wants_detail() const;
  void subscribe();
  void take(const FrameView& frame);
  void take(Status status);
  void send(std::optional<Subscribe> wanted = std::nullopt);

  std::shared_ptr<ViewerContext> context_;
  std::string address_;
  Reading& reading_;
  std::optional<ListenerProbe> probe_;  // A gateway says itself when a process is gone.
  ViewerSocket socket_;

  std::optional<Status> status_;
  std::uint64_t subscription_ = 0;
  bool must_subscribe_ = false;
  bool has_asked_for_detail_ = true;
  bool has_ended_ = false;  // Then its detail is asked for, in view or not: no later chance may come.
  std::shared_ptr<const DetailOrigin> origin_;
  std::int64_t credit_owed_bytes_ = 0;
  bool has_caught_up_ = false;
  bool is_gone_ = false;
  std::deque<Command> commands_;

  Clock::time_point sent_at_;
  std::optional<Clock::time_point> unanswered_since_;
};

}  // namespace stepscope
