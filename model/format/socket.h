// The two ends of a ZeroMQ connection. Only wait() blocks. One thread at a time may use a socket.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/format/messages.h"

namespace zmq {
class context_t;  // NOLINT(readability-identifier-naming): cppzmq's name.
class socket_t;   // NOLINT(readability-identifier-naming): cppzmq's name.
}  // namespace zmq

namespace stepscope {

// A ROUTER with a private context, so that it shares nothing with a pyzmq in the same process.
class ServerSocket {
 public:
  struct Received {
    std::string viewer;
    std::optional<Request> request;  // Empty if the message was not one.
  };

  // Throws Error rather than replace a file or a live socket.
  explicit ServerSocket(const std::string& address);
  ~ServerSocket();  // Removes the socket's file.

  std::optional<Received> receive();
  // False if the viewer has left or its queue is full.
  bool send(const std::string& viewer, const Frame& frame);
  // Until a request arrives or `descriptor` is readable.
  void wait(int descriptor, std::chrono::milliseconds timeout);

 private:
  std::string path_;
  ino_t inode_ = 0;
  std::unique_ptr<zmq::context_t> context_;
  std::unique_ptr<zmq::socket_t> socket_;
};

// Outlives the ViewerSockets made from it.
class ViewerContext {
 public:
  ViewerContext();
  ~ViewerContext();

  // Later sockets are connected by `connect`, to a gateway, and their addresses only name a stream there.
  void go_through_gateway(std::function<void(zmq::socket_t&)> connect) { gateway_ = std::move(connect); }
  zmq::context_t& native() { return *context_; }

 private:
  friend class ViewerSocket;
  std::unique_ptr<zmq::context_t> context_;
  std::function<void(zmq::socket_t&)> gateway_;
};

// A DEALER. It connects, and reconnects, in the background.
class ViewerSocket {
 public:
  ViewerSocket(ViewerContext& context, const std::string& address);
  ~ViewerSocket();

  // False if the server has left many requests unread.
  bool send(const Request& request);
  std::optional<std::string> receive();
  // Until any of them has a message.
  static void wait(const std::vector<ViewerSocket*>& sockets, std::chrono::milliseconds timeout);
  zmq::socket_t& native() { return *socket_; }

 private:
  std::unique_ptr<zmq::socket_t> socket_;
  StreamId stream_{};
};

}  // namespace stepscope
