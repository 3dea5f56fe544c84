// Carries the messages of many sockets over the one stream of bytes that ssh gives. See docs/format.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stepscope {

struct TunnelMessage {
  std::string viewer;  // Which of the viewer's sockets.
  std::string body;
};

std::string tunnel_bytes(std::string_view viewer, std::string_view body);

// What a gateway writes before its first message. Whatever a login script printed earlier is skipped.
std::string tunnel_greeting(const std::string& capture_path);

class TunnelReader {
 public:
  // Takes what one read() gives. False once the other end has gone.
  bool read_from(int descriptor);
  void push(std::string_view bytes);

  std::optional<std::string> take_greeting();  // The capture's path.
  // Throws Error at a length that no message has.
  std::optional<TunnelMessage> next();

 private:
  std::string buffer_;
  std::size_t position_ = 0;
};

}  // namespace stepscope
