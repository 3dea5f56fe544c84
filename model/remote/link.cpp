#include "model/remote/link.h"

#include <cstdint>
#include <cstring>
#include <thread>

#include "model/format/error.h"
#include "model/format/hex.h"
#include "model/format/socket.h"
#include "model/format/socket_parts.h"
#include "model/remote/keys.h"
#include "model/remote/remote_address.h"
#include "model/remote/ssh_tunnel.h"

namespace stepscope {
namespace {

using Connect = std::function<void(zmq::socket_t&)>;

constexpr std::chrono::milliseconds kPollInterval{30};
constexpr std::chrono::seconds kHandshakeLimit{5};
constexpr int kKeepAliveS = 5;

Connect connect_with_curve(const TcpAddress& address, const KeyPair& keys) {
  return [=](zmq::socket_t& socket) {
    socket.set(zmq::sockopt::curve_serverkey,
               address.server_key.empty() ? keys.public_key : address.server_key);
    socket.set(zmq::sockopt::curve_publickey, keys.public_key);
    socket.set(zmq::sockopt::curve_secretkey, keys.secret_key);
    socket.set(zmq::sockopt::ipv6, address.is_ipv6());
    // A link that goes silent is given up and made again. ZeroMQ's own heartbeats can abort the process.
    socket.set(zmq::sockopt::tcp_keepalive, 1);
    socket.set(zmq::sockopt::tcp_keepalive_idle, kKeepAliveS);
    socket.set(zmq::sockopt::tcp_keepalive_intvl, kKeepAliveS);
    socket.set(zmq::sockopt::tcp_maxrt, 4 * kKeepAliveS * 1000);
    socket.connect(address.endpoint());
  };
}

// The ZMQ_EVENT that ended one handshake, or 0 if none did. A refused socket would only stay silent.
int try_handshake(zmq::context_t& context, const Connect& connect,
                  const std::function<void()>& while_waiting) {
  constexpr const char* kEvents = "inproc://handshake";
  zmq::socket_t trial(context, zmq::socket_type::dealer);
  zmq::socket_t events(context, zmq::socket_type::pair);
  trial.set(zmq::sockopt::linger, 0);
  zmq_socket_monitor(trial.handle(), kEvents,
                     ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                         ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL);
  events.connect(kEvents);
  // Before `events` closes, as libzmq would wait for ever to tell it of a later event.
  const auto stop = [](zmq::socket_t* socket) { zmq_socket_monitor(socket->handle(), nullptr, 0); };
  const std::unique_ptr<zmq::socket_t, decltype(stop)> monitored(&trial, stop);
  connect(trial);

  const auto deadline = std::chrono::steady_clock::now() + kHandshakeLimit;
  zmq::message_t event;
  while (!receive_part(events, event)) {
    if (std::chrono::steady_clock::now() > deadline) return 0;
    while_waiting();
    poll_sockets({{events.handle(), 0, ZMQ_POLLIN, 0}}, kPollInterval);
  }
  std::uint16_t kind = 0;
  std::memcpy(&kind, event.data(), sizeof kind);
  return kind;
}

Connect open_tcp(const TcpAddress& address, zmq::context_t& context,
                 const std::function<void()>& while_waiting) {
  const KeyPair keys = own_keys();
  const std::string name = address.endpoint();
  Connect connect = connect_with_curve(address, keys);
  int outcome = 0;
  try {
    outcome = try_handshake(context, connect, while_waiting);
  } catch (const zmq::error_t& error) {
    throw Error("cannot connect to " + name + ": " + error.what() + "; check the address");
  }
  if (outcome == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) return connect;
  if (outcome == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) {
    throw Error(name + " does not allow this machine's key; there, run `stepscope keys --allow " +
                hex_of(keys.public_key) + "`");
  }
  if (outcome == 0) throw Error("no run is listening on " + name + "; check the address and the firewall");
  throw Error(name + " has another key, or is not Stepscope's; use the whole address that the run printed, " +
              "with the key after the port");
}

}  // namespace

Link::Link(const std::string& address, ViewerContext& context, const std::function<void()>& while_waiting)
    : lasting_address_(address) {
  if (address.starts_with("tcp://")) {
    context.go_through_gateway(open_tcp(TcpAddress::parse(address), context.native(), while_waiting));
    return;
  }
  const SshAddress target = SshAddress::parse(address);
  tunnel_ = std::make_unique<SshTunnel>(target, context.native());
  // With no limit, since ssh may be asking for a password.
  std::optional<std::string> capture_path;
  while (!(capture_path = tunnel_->capture_path())) {
    while_waiting();
    std::this_thread::sleep_for(kPollInterval);
  }
  lasting_address_ = "ssh://" + target.authority + *capture_path;
  context.go_through_gateway([](zmq::socket_t& socket) { socket.connect(SshTunnel::kEndpoint); });
}

Link::~Link() = default;

}  // namespace stepscope
