// Addresses of live runs. Only ipc:// is served, so that no socket is open to the network.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace stepscope {

inline constexpr std::string_view kIpcScheme = "ipc://";

// Whether it has the form SCHEME://, with any scheme.
bool looks_like_address(std::string_view source);

// The absolute path of an ipc:// address. Throws Error for any other address.
std::string socket_path(const std::string& address);

// Throws Error if binding would fail, or replace a file or a live socket.
void require_free_address(const std::string& address);

// Tells a process that is gone from one that is only stopped, which ZeroMQ does not.
class ListenerProbe {
 public:
  explicit ListenerProbe(const std::string& address) : path_(socket_path(address)) {}

  // Throws Error if the user may not connect.
  bool is_listening();

 private:
  std::string path_;
  pid_t owner_ = 0;
};

}  // namespace stepscope
