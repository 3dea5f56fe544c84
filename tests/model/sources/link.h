// Plain Unix sockets for tests that stand between a viewer and a job, or in the place of either.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "model/format/file_descriptor.h"

namespace stepscope {

enum class SocketEnd : bool { Listening, Connected };

inline FileDescriptor unix_socket(const std::string& path, SocketEnd end) {
  FileDescriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name{.sun_family = AF_UNIX};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&name);
  if (end == SocketEnd::Connected)
    return ::connect(socket.get(), address, sizeof name) == 0 ? std::move(socket) : FileDescriptor();
  if (::bind(socket.get(), address, sizeof name) != 0 || ::listen(socket.get(), 64) != 0)
    throw std::runtime_error("cannot listen on " + path);
  return socket;
}

inline bool send_all(const FileDescriptor& socket, std::string_view bytes) {
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

}  // namespace stepscope
