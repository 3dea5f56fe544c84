// Keeps track of the streams of one capture folder: which have a process on this machine that serves them,
// and which are still being written, here or on another node.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "model/format/address.h"
#include "model/format/socket.h"

namespace stepscope {

// Whether a process is writing the folder, or its run is waiting for one to start.
bool is_being_recorded(const std::string& capture_path);

class RunSurvey {
 public:
  struct Stream {
    std::string address;  // Empty if only the folder has it.
    bool is_over = false;
  };

  RunSurvey(std::string capture_path, ViewerContext& context);

  // Cheap to call often; it looks a few times a second.
  void update();

  // False while a process that may be there has not said which stream is its own.
  bool is_settled() const { return is_settled_; }
  bool is_over() const { return is_over_; }
  const std::map<StreamId, Stream>& streams() const { return streams_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Server {
    explicit Server(const std::string& address) : probe(address) {}
    ListenerProbe probe;
    std::unique_ptr<ViewerSocket> socket;  // Until a process has answered; a directory keeps it.
    std::optional<Status> status;
    Clock::time_point found_at = Clock::now();
  };

  void find(const std::string& address);
  bool hear_answers();
  void update_streams();

  std::string capture_path_;
  ViewerContext& context_;
  std::map<std::string, Server> servers_;
  std::set<std::string> foreign_;
  std::map<StreamId, Stream> streams_;
  std::map<StreamId, Clock::time_point> written_at_;
  Clock::time_point due_at_;
  bool is_settled_ = false;
  bool is_over_ = false;
};

}  // namespace stepscope
