#include "model/remote/tcp_gateway.h"

#include <netdb.h>
#include <unistd.h>
#include <zmq_addon.hpp>

#include <algorithm>
#include <array>
#include <iterator>

#include "model/format/error.h"
#include "model/format/hex.h"
#include "model/format/host_name.h"
#include "model/format/socket_parts.h"
#include "model/remote/gateway.h"
#include "model/remote/keys.h"
#include "model/remote/remote_address.h"

namespace stepscope {
namespace {

constexpr const char* kZapEndpoint = "inproc://zeromq.zap.01";
constexpr int kMessagesPerRound = 256;
constexpr int kHandshakeLimitMs = 5000;

// ZeroMQ binds to numbers and to interfaces, but not to the name of a host.
std::string bindable(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (host == "*" || ::getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return host;
  std::array<char, NI_MAXHOST> number{};
  ::getnameinfo(found->ai_addr, found->ai_addrlen, number.data(), number.size(), nullptr, 0, NI_NUMERICHOST);
  ::freeaddrinfo(found);
  return number.data();
}

std::string reachable(const std::string& host) {
  return host == "*" || host == "0.0.0.0" || host == "::" ? host_name() : host;
}

// Read each time, so that a key can be added or taken away while a run goes on.
bool is_allowed(const std::string& key) {
  try {
    return std::ranges::count(allowed_keys(), key) > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

class TcpGateway::Impl {
 public:
  explicit Impl(const std::string& text) {
    TcpAddress address = TcpAddress::parse(text);
    const KeyPair keys = own_keys();
    if (!address.server_key.empty() && address.server_key != keys.public_key)
      throw Error("cannot listen on " + text + ": the key is another machine's; leave it out");
    if (allowed_keys().empty())
      throw Error("no key may watch over TCP; run `stepscope keys --allow KEY` with the viewer's key");
    try {
      // First: with no one to ask, libzmq would admit everyone who knows our public key.
      doorman_.set(zmq::sockopt::linger, 0);
      doorman_.bind(kZapEndpoint);
      router_.set(zmq::sockopt::zap_domain, "stepscope");
      router_.set(zmq::sockopt::curve_server, true);
      router_.set(zmq::sockopt::curve_secretkey, keys.secret_key);
      router_.set(zmq::sockopt::handshake_ivl, kHandshakeLimitMs);
      router_.set(zmq::sockopt::ipv6, address.is_ipv6());
      router_.bind(TcpAddress{bindable(address.host), address.port}.endpoint());
    } catch (const zmq::error_t& error) {
      throw Error("cannot listen on " + text + ": " + error.what() + "; choose another address");
    }
    address.port = TcpAddress::parse(router_.get(zmq::sockopt::last_endpoint)).port;
    address.host = reachable(address.host);
    public_address = address.endpoint() + '/' + hex_of(keys.public_key);
  }

  void serve(const std::string& capture_path, std::chrono::milliseconds timeout) {
    if (!gateway) {
      gateway.emplace(capture_path, [this](const std::string& viewer, std::string_view body) {
        return send_routed(router_, viewer, body);
      });
    }
    gateway->wait({{router_.handle(), 0, ZMQ_POLLIN, 0}, {doorman_.handle(), 0, ZMQ_POLLIN, 0}}, timeout);
    for (int i = 0; i < kMessagesPerRound && answer_at_the_door(); ++i) {
    }
    for (int i = 0; i < kMessagesPerRound; ++i) {
      const auto message = receive_routed(router_);
      if (!message) break;
      gateway->take(message->viewer, message->body);
    }
    gateway->serve();
  }

  std::string public_address;
  std::optional<Gateway> gateway;

 private:
  // ZeroMQ's authentication protocol, RFC 27. False if no one is waiting.
  bool answer_at_the_door() {
    constexpr std::size_t kRequestId = 1;
    constexpr std::size_t kMechanism = 5;
    constexpr std::size_t kKey = 6;
    std::vector<zmq::message_t> request;
    if (!retry_interrupted([&] {
          return zmq::recv_multipart(doorman_, std::back_inserter(request), zmq::recv_flags::dontwait);
        })) {
      return false;
    }
    const bool admits = request.size() == kKey + 1 && request[kMechanism].to_string_view() == "CURVE" &&
                        is_allowed(request[kKey].to_string());
    for (const std::string_view part : {std::string_view("1.0"),
                                        request.at(kRequestId).to_string_view(),
                                        {admits ? "200" : "400"},
                                        {""},
                                        {""}}) {
      send_part(doorman_, part, zmq::send_flags::sndmore);
    }
    send_part(doorman_, "");
    return true;
  }

  zmq::context_t context_;
  zmq::socket_t doorman_{context_, zmq::socket_type::rep};
  zmq::socket_t router_ = make_router(context_);
};

TcpGateway::TcpGateway(const std::string& address) : impl_(std::make_unique<Impl>(address)) {}

TcpGateway::~TcpGateway() = default;

const std::string& TcpGateway::public_address() const { return impl_->public_address; }

void TcpGateway::serve(const std::string& capture_path, std::chrono::milliseconds timeout) {
  impl_->serve(capture_path, timeout);
}

bool TcpGateway::has_viewer_behind() const { return impl_->gateway && impl_->gateway->has_viewer_behind(); }

}  // namespace stepscope
