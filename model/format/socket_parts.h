// What every ZeroMQ socket of ours does alike. For the sources that own one.
#pragma once

#include <zmq.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/format/messages.h"

namespace stepscope {

inline constexpr int kQueuedRequests = 64;
// Well above what credit allows, so that only a viewer that ignores its answers fills it.
inline constexpr int kQueuedFrames = 4 * kCreditWindowBytes / kLeastChargeBytes;

auto retry_interrupted(auto call) {
  while (true) {
    try {
      return call();
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) throw;
    }
  }
}

inline bool send_part(zmq::socket_t& socket, std::string_view bytes,
                      zmq::send_flags flags = zmq::send_flags::none) {
  return retry_interrupted([&] { return socket.send(zmq::buffer(bytes), flags | zmq::send_flags::dontwait); })
      .has_value();
}

inline bool receive_part(zmq::socket_t& socket, zmq::message_t& part) {
  return retry_interrupted([&] { return socket.recv(part, zmq::recv_flags::dontwait); }).has_value();
}

// A message is one frame, so the body of one with further parts is returned empty.
inline std::optional<std::string> receive_body(zmq::socket_t& socket) {
  zmq::message_t part;
  if (!receive_part(socket, part)) return std::nullopt;
  if (!part.more()) return part.to_string();
  while (part.more() && receive_part(socket, part)) {
  }
  return "";
}

inline void poll_sockets(std::vector<zmq::pollitem_t> items, std::chrono::milliseconds timeout) {
  // Callers poll in a loop, so a signal may end the wait early.
  if (zmq_poll(items.data(), static_cast<int>(items.size()), timeout.count()) < 0 && zmq_errno() != EINTR) {
    throw zmq::error_t();
  }
}

inline zmq::socket_t make_router(zmq::context_t& context) {
  constexpr int kLingerMs = 100;
  zmq::socket_t router(context, zmq::socket_type::router);
  router.set(zmq::sockopt::router_mandatory, true);
  router.set(zmq::sockopt::linger, kLingerMs);
  router.set(zmq::sockopt::sndhwm, kQueuedFrames);
  router.set(zmq::sockopt::rcvhwm, kQueuedRequests);
  router.set(zmq::sockopt::maxmsgsize, std::int64_t{kMaxRequestBytes});
  return router;
}

struct Routed {
  std::string viewer;
  std::string body;
};

inline std::optional<Routed> receive_routed(zmq::socket_t& router) {
  zmq::message_t viewer;
  if (!receive_part(router, viewer)) return std::nullopt;
  return Routed{viewer.to_string(), receive_body(router).value_or("")};
}

// False if the viewer has left or its queue is full.
inline bool send_routed(zmq::socket_t& router, std::string_view viewer, std::string_view body) {
  try {
    return send_part(router, viewer, zmq::send_flags::sndmore) && send_part(router, body);
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
    return false;
  }
}

}  // namespace stepscope
