// Stands for a whole run at one address, for viewers that can reach neither its sockets nor its folder.
// It passes a viewer's requests to the process that they name, and answers from the folder for a stream that
// has ended or belongs to another node. Whoever calls take() has admitted the viewer.
#pragma once

#include <zmq.hpp>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/remote/run_survey.h"
#include "model/remote/stored_stream.h"

namespace stepscope {

class Gateway {
 public:
  // False if the viewer has left or its queue is full.
  using Send = std::function<bool(const std::string& viewer, std::string_view body)>;

  Gateway(const std::string& capture_path, Send send);

  void take(const std::string& viewer, std::string_view body);
  void serve();  // A bounded amount for each viewer.
  // Until there is something to serve, or one of `others` is ready.
  void wait(std::vector<zmq::pollitem_t> others, std::chrono::milliseconds timeout);

  bool has_viewer_behind() const;

 private:
  using Clock = std::chrono::steady_clock;

  // One socket of a viewer. Forgetting it is always safe: the viewer subscribes again with its cursor.
  struct Channel {
    StreamId stream{};  // None for the run.
    std::string address;
    std::unique_ptr<ViewerSocket> process;
    std::optional<StoredStream> stored;
    Status status;  // The latest of our own.
    std::int64_t credit_bytes = 0;
    Clock::time_point heard_at;
    Clock::time_point read_again_at;
  };

  bool answer_for_run(const std::string& viewer, Channel& channel);
  bool pass_on(Channel& channel, const Request& request);
  bool answer_from_folder(const std::string& viewer, Channel& channel, Request request);
  bool feed(const std::string& viewer, Channel& channel);
  bool feed_from_folder(const std::string& viewer, Channel& channel);

  std::string capture_path_;
  Send send_;
  StreamId identity_;
  ViewerContext context_;
  RunSurvey survey_;
  std::map<std::string, Channel> channels_;
  bool has_more_ = false;
};

}  // namespace stepscope
