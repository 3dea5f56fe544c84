// A gateway on a TCP port, always with CURVE and the user's allow-list.
#pragma once

#include <chrono>
#include <memory>
#include <string>

namespace stepscope {

// One thread at a time may use it.
class TcpGateway {
 public:
  // Throws Error if there is no key, or the address cannot be bound. Port 0 takes a free one.
  explicit TcpGateway(const std::string& address);
  ~TcpGateway();

  // What a viewer should open: with a host that others can reach, the port that was taken, and the key.
  const std::string& public_address() const;

  // Waits at most `timeout` for something to do, and does it. Always the same capture.
  void serve(const std::string& capture_path, std::chrono::milliseconds timeout);
  bool has_viewer_behind() const;  // One that is still there and has not been sent the run's end.

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
