// Serves a run over TCP from a thread of the supervisor, so that no trainer has a port open.
#pragma once

#include <chrono>
#include <string>

#include "capture/publish/background_thread.h"
#include "model/remote/tcp_gateway.h"

namespace stepscope {

class NetworkService {
 public:
  static constexpr std::chrono::seconds kLongestLinger{5};

  explicit NetworkService(const std::string& address) : gateway_(address) {}  // Throws Error.
  // Gives a viewer that is there a few seconds to get the end of the run.
  ~NetworkService() = default;

  const std::string& public_address() const { return gateway_.public_address(); }
  void start(const std::string& capture_path);

 private:
  TcpGateway gateway_;
  BackgroundThread thread_;
};

}  // namespace stepscope
