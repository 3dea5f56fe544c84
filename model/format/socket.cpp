#include "model/format/socket.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "model/format/address.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"
#include "model/format/socket_parts.h"

namespace stepscope {
namespace {

constexpr int kMostViewerSockets = 16384;  // ZeroMQ's own limit is 1,023.
constexpr int kDescriptorsToStart = 16;

// libzmq aborts the process if it runs out of descriptors while it starts its threads.
void require_spare_descriptors() {
  std::array<FileDescriptor, kDescriptorsToStart> spare;
  for (FileDescriptor& descriptor : spare) {
    descriptor = FileDescriptor(::open("/", O_PATH | O_CLOEXEC));
    if (!descriptor)
      throw Error("cannot listen for viewers: " + errno_text() + "; raise the limit on open files");
  }
}

// Each takes two descriptors, and the usual soft limit is 1,024. It is raised only once there have been many,
// since a command that is started afterwards would inherit it.
void make_room_for_a_socket() {
  constexpr int kFewSockets = 32;
  static std::atomic<int> made = 0;
  rlimit limit{};
  if (made < kFewSockets) ++made;
  if (made < kFewSockets || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlim_t wanted = std::min(limit.rlim_max, rlim_t{4} * kMostViewerSockets);
  if (limit.rlim_cur >= wanted) return;
  limit.rlim_cur = wanted;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

ino_t inode_of(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

ServerSocket::ServerSocket(const std::string& address) : path_(socket_path(address)) {
  require_spare_descriptors();
  require_free_address(address);
  try {
    context_ = std::make_unique<zmq::context_t>();
    socket_ = std::make_unique<zmq::socket_t>(make_router(*context_));
    socket_->bind(std::string(kIpcScheme) + path_);
  } catch (const zmq::error_t& error) {
    throw Error("cannot listen on " + address + ": " + error.what() + "; choose another address");
  }
  ::chmod(path_.c_str(), S_IRUSR | S_IWUSR);
  inode_ = inode_of(path_);
}

ServerSocket::~ServerSocket() {
  // Before closing, while no other file can have this inode.
  if (inode_of(path_) == inode_) ::unlink(path_.c_str());
}

std::optional<ServerSocket::Received> ServerSocket::receive() {
  const auto message = receive_routed(*socket_);
  if (!message) return std::nullopt;
  const auto frame = parse_frame(message->body);
  return Received{message->viewer, frame ? decode_request(*frame) : std::nullopt};
}

bool ServerSocket::send(const std::string& viewer, const Frame& frame) {
  return send_routed(*socket_, viewer, frame.bytes);
}

void ServerSocket::wait(int descriptor, std::chrono::milliseconds timeout) {
  poll_sockets({{socket_->handle(), 0, ZMQ_POLLIN, 0}, {nullptr, descriptor, ZMQ_POLLIN, 0}}, timeout);
}

ViewerContext::ViewerContext() : context_(std::make_unique<zmq::context_t>(1, kMostViewerSockets)) {}

ViewerContext::~ViewerContext() = default;

ViewerSocket::ViewerSocket(ViewerContext& context, const std::string& address) {
  make_room_for_a_socket();
  try {
    socket_ = std::make_unique<zmq::socket_t>(*context.context_, zmq::socket_type::dealer);
    socket_->set(zmq::sockopt::linger, 0);
    socket_->set(zmq::sockopt::sndhwm, kQueuedRequests);
    socket_->set(zmq::sockopt::rcvhwm, kQueuedFrames);
    socket_->set(zmq::sockopt::maxmsgsize, std::int64_t{kHeaderBytes + kMaxPayloadBytes});
    if (!context.gateway_) {
      socket_->connect(std::string(kIpcScheme) + socket_path(address));
      return;
    }
    stream_ = stream_at(address);
    context.gateway_(*socket_);
  } catch (const zmq::error_t& error) {
    throw Error("cannot connect to " + address + ": " + error.what() + "; open the run's capture instead");
  }
}

ViewerSocket::~ViewerSocket() = default;

bool ViewerSocket::send(const Request& request) {
  return send_part(*socket_, encode_message(request, stream_).bytes);
}

std::optional<std::string> ViewerSocket::receive() { return receive_body(*socket_); }

void ViewerSocket::wait(const std::vector<ViewerSocket*>& sockets, std::chrono::milliseconds timeout) {
  std::vector<zmq::pollitem_t> items;
  items.reserve(sockets.size());
  for (ViewerSocket* socket : sockets) items.push_back({socket->socket_->handle(), 0, ZMQ_POLLIN, 0});
  poll_sockets(std::move(items), timeout);
}

}  // namespace stepscope
