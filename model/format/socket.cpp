#include "model/format/socket.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.hpp>

#include <array>

#include "model/format/address.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

constexpr int kServerLingerMs = 100;
constexpr int kDescriptorsToStart = 16;
constexpr int kQueuedRequests = 64;
// Well above what credit allows, so that only a viewer that ignores its answers fills it.
constexpr int kQueuedFrames = 4 * kCreditWindowBytes / kLeastChargeBytes;

auto retry_interrupted(auto call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

bool send_part(zmq::socket_t& socket, std::string_view bytes, zmq::send_flags flags = zmq::send_flags::none) {
  return retry_interrupted([&] { return socket.send(zmq::buffer(bytes), flags | zmq::send_flags::dontwait); })
      .has_value();
}

bool receive_part(zmq::socket_t& socket, zmq::message_t& part) {
  return retry_interrupted([&] { return socket.recv(part, zmq::recv_flags::dontwait); }).has_value();
}

// A message is one frame, so the body of one with further parts is returned empty.
std::optional<std::string> receive_body(zmq::socket_t& socket) {
  zmq::message_t part;
  if (!receive_part(socket, part)) return std::nullopt;
  if (!part.more()) return part.to_string();
  while (part.more() && receive_part(socket, part)) {
  }
  return "";
}

void poll(std::vector<zmq::pollitem_t> items, std::chrono::milliseconds timeout) {
  // Callers poll in a loop, so a signal may end the wait early.
  if (zmq_poll(items.data(), static_cast<int>(items.size()), timeout.count()) < 0 && zmq_errno() != EINTR) {
    throw zmq::error_t();
  }
}

// libzmq aborts the process if it runs out of descriptors while it starts its threads.
void require_spare_descriptors() {
  std::array<FileDescriptor, kDescriptorsToStart> spare;
  for (FileDescriptor& descriptor : spare) {
    descriptor = FileDescriptor(::open("/", O_PATH | O_CLOEXEC));
    if (!descriptor)
      throw Error("cannot listen for viewers: " + errno_text() + "; raise the limit on open files");
  }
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
    socket_ = std::make_unique<zmq::socket_t>(*context_, zmq::socket_type::router);
    socket_->set(zmq::sockopt::router_mandatory, true);
    socket_->set(zmq::sockopt::linger, kServerLingerMs);
    socket_->set(zmq::sockopt::sndhwm, kQueuedFrames);
    socket_->set(zmq::sockopt::rcvhwm, kQueuedRequests);
    socket_->set(zmq::sockopt::maxmsgsize, std::int64_t{kMaxRequestBytes});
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
  zmq::message_t viewer;
  if (!receive_part(*socket_, viewer)) return std::nullopt;
  const std::string body = receive_body(*socket_).value_or("");
  const auto frame = parse_frame(body);
  return Received{viewer.to_string(), frame ? decode_request(*frame) : std::nullopt};
}

bool ServerSocket::send(const std::string& viewer, const Frame& frame) {
  try {
    return send_part(*socket_, viewer, zmq::send_flags::sndmore) && send_part(*socket_, frame.bytes);
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
    return false;
  }
}

void ServerSocket::wait(int descriptor, std::chrono::milliseconds timeout) {
  poll({{socket_->handle(), 0, ZMQ_POLLIN, 0}, {nullptr, descriptor, ZMQ_POLLIN, 0}}, timeout);
}

ViewerContext::ViewerContext() : context_(std::make_unique<zmq::context_t>()) {}

ViewerContext::~ViewerContext() = default;

ViewerSocket::ViewerSocket(ViewerContext& context, const std::string& address) {
  try {
    socket_ = std::make_unique<zmq::socket_t>(*context.context_, zmq::socket_type::dealer);
    socket_->set(zmq::sockopt::linger, 0);
    socket_->set(zmq::sockopt::sndhwm, kQueuedRequests);
    socket_->set(zmq::sockopt::rcvhwm, kQueuedFrames);
    socket_->set(zmq::sockopt::maxmsgsize, std::int64_t{kHeaderBytes + kMaxPayloadBytes});
    socket_->connect(std::string(kIpcScheme) + socket_path(address));
  } catch (const zmq::error_t& error) {
    throw Error("cannot connect to " + address + ": " + error.what() + "; open the run's capture instead");
  }
}

ViewerSocket::~ViewerSocket() = default;

bool ViewerSocket::send(const Request& request) { return send_part(*socket_, encode_message(request).bytes); }

std::optional<std::string> ViewerSocket::receive() { return receive_body(*socket_); }

void ViewerSocket::wait(const std::vector<ViewerSocket*>& sockets, std::chrono::milliseconds timeout) {
  std::vector<zmq::pollitem_t> items;
  items.reserve(sockets.size());
  for (ViewerSocket* socket : sockets) items.push_back({socket->socket_->handle(), 0, ZMQ_POLLIN, 0});
  poll(std::move(items), timeout);
}

}  // namespace stepscope
