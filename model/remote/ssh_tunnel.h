// Runs a gateway on another machine through the user's own ssh, and stands in for it on this one.
#pragma once

#include <zmq.hpp>

#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "model/remote/remote_address.h"

namespace stepscope {

// Once it has been through, it starts ssh again whenever that ends.
class SshTunnel {
 public:
  static constexpr const char* kEndpoint = "inproc://ssh";  // Within the context.

  SshTunnel(SshAddress address, zmq::context_t& context);

  // Of the capture there; empty until the gateway has answered. Throws Error if the first attempt failed.
  std::optional<std::string> capture_path() const;

 private:
  class Connection;

  void run(const std::stop_token& stop);
  bool carry(Connection& ssh, const std::stop_token& stop);  // Whether the gateway answered.
  void discard_requests_for(std::chrono::seconds time, const std::stop_token& stop);

  SshAddress address_;
  zmq::socket_t router_;

  mutable std::mutex mutex_;
  std::optional<std::string> capture_path_;
  std::optional<std::string> failure_;

  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace stepscope
