#include "model/remote/stdio_gateway.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "model/remote/gateway.h"
#include "model/remote/tunnel.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kPollInterval{100};

bool is_ready(int descriptor, short events, int timeout_ms) {
  pollfd item{.fd = descriptor, .events = events};
  return ::poll(&item, 1, timeout_ms) > 0;
}

// May wait for the link. Only this process does: the trainer sends no more than the viewer's credit.
bool write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) return false;
    if (count < 0) is_ready(STDOUT_FILENO, POLLOUT, -1);
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

void serve_over_stdio(const std::string& capture_path) {
  std::signal(SIGPIPE, SIG_IGN);
  bool is_open = true;
  Gateway gateway(capture_path, [&](const std::string& viewer, std::string_view body) {
    return is_open = is_open && write_all(tunnel_bytes(viewer, body));
  });
  is_open = write_all(tunnel_greeting(capture_path));
  TunnelReader reader;
  while (is_open) {
    gateway.wait({{nullptr, STDIN_FILENO, ZMQ_POLLIN, 0}}, kPollInterval);
    if (is_ready(STDIN_FILENO, POLLIN, 0) && !reader.read_from(STDIN_FILENO)) return;
    while (const auto message = reader.next()) gateway.take(message->viewer, message->body);
    gateway.serve();
  }
}

}  // namespace stepscope
