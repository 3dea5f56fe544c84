// Addresses of live runs. A training process listens only on ipc://; model/remote crosses the network.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "model/format/ids.h"

namespace stepscope {

inline constexpr std::string_view kIpcScheme = "ipc://";

// Whether it has the form SCHEME://, with any scheme.
bool looks_like_address(std::string_view source);

bool is_remote_address(std::string_view source);  // tcp:// or ssh://

// How a gateway lists a process. The second gives None for any other address.
std::string stream_address(StreamId stream);
StreamId stream_at(std::string_view address);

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
