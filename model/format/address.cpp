#include "model/format/address.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <filesystem>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStreamScheme = "stream://";
constexpr std::size_t kMaxPathBytes = sizeof(sockaddr_un::sun_path) - 1;

pid_t owner_of(const FileDescriptor& connection) {
  ucred owner{};
  socklen_t size = sizeof owner;
  return ::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 ? owner.pid : 0;
}

}  // namespace

bool looks_like_address(std::string_view source) {
  const std::size_t scheme_end = source.find("://");
  return scheme_end != std::string_view::npos && scheme_end > 0 &&
         std::ranges::all_of(source.substr(0, scheme_end), [](char c) { return c >= 'a' && c <= 'z'; });
}

bool is_remote_address(std::string_view source) {
  return source.starts_with("tcp://") || source.starts_with("ssh://");
}

std::string stream_address(StreamId stream) { return std::string(kStreamScheme) + to_hex(stream); }

StreamId stream_at(std::string_view address) {
  std::uint64_t number = 0;
  if (address.starts_with(kStreamScheme))
    std::from_chars(address.data() + kStreamScheme.size(), address.data() + address.size(), number, 16);
  return StreamId{number};
}

std::string socket_path(const std::string& address) {
  if (is_remote_address(address)) {
    throw Error(address + ": a training process never listens on the network itself; use ipc://PATH, and " +
                "`stepscope serve CAPTURE --listen tcp://HOST:PORT` beside it");
  }
  const std::string given = address.starts_with(kIpcScheme) ? address.substr(kIpcScheme.size()) : "";
  // To ZeroMQ, @ means a socket with no permissions and * one with a name of its own choice.
  if (given.empty() || given.front() == '@' || given.front() == '*') {
    throw Error(address + " is not an address; write ipc:// and the path of a socket");
  }
  std::error_code error;
  std::string path = fs::absolute(given, error);
  if (error) throw Error(address + ": " + error.message() + "; use an absolute path");
  if (path.size() > kMaxPathBytes) {
    throw Error(address + ": a socket's full path holds at most " + std::to_string(kMaxPathBytes) +
                " bytes; use a shorter one");
  }
  return path;
}

void require_free_address(const std::string& address) {
  const fs::path path = socket_path(address);
  const auto refuse = [&](const std::string& cause) {
    throw Error("cannot listen on " + address + ": " + cause + "; choose another address");
  };
  if (::access(path.parent_path().c_str(), W_OK | X_OK) != 0) refuse(errno_text());
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status)) return;
  if (!fs::is_socket(status)) refuse("a file is in the way");
  if (ListenerProbe(address).is_listening()) refuse("it is in use");
}

bool ListenerProbe::is_listening() {
  const FileDescriptor connection(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un target{.sun_family = AF_UNIX};
  path_.copy(target.sun_path, kMaxPathBytes);
  if (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) == 0) {
    owner_ = owner_of(connection);
  } else if (errno == EACCES) {
    throw Error("cannot connect to " + path_ +
                ": Permission denied; only the user who started a run can watch it");
  } else if (errno == ECONNREFUSED || errno == ENOENT || errno == ENOTDIR || errno == ENOTSOCK ||
             errno == ELOOP) {
    return false;
  }
  // Forked children keep the socket open after its owner has died.
  return owner_ <= 0 || ::kill(owner_, 0) == 0 || errno != ESRCH;
}

}  // namespace stepscope
