#include "model/remote/tunnel.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "model/format/error.h"
#include "model/format/frame.h"
#include "model/format/hex.h"

namespace stepscope {
namespace {

constexpr std::string_view kGreeting = "stepscope-gateway-1 ";
constexpr std::size_t kLongestGreetingBytes = 16 << 10;
constexpr std::size_t kLongestViewerBytes = 255;

struct Lengths {
  std::uint32_t viewer_bytes = 0;
  std::uint32_t body_bytes = 0;
};

}  // namespace

std::string tunnel_bytes(std::string_view viewer, std::string_view body) {
  const Lengths lengths{static_cast<std::uint32_t>(viewer.size()), static_cast<std::uint32_t>(body.size())};
  return std::string(reinterpret_cast<const char*>(&lengths), sizeof lengths).append(viewer).append(body);
}

std::string tunnel_greeting(const std::string& capture_path) {
  return std::string(kGreeting) + hex_of(capture_path) + '\n';
}

bool TunnelReader::read_from(int descriptor) {
  std::array<char, 64 << 10> block;
  const ssize_t count = ::read(descriptor, block.data(), block.size());
  if (count > 0) push({block.data(), static_cast<std::size_t>(count)});
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void TunnelReader::push(std::string_view bytes) {
  buffer_.erase(0, position_).append(bytes);
  position_ = 0;
}

std::optional<std::string> TunnelReader::take_greeting() {
  for (std::size_t end = 0; (end = buffer_.find('\n', position_)) != std::string::npos;) {
    const std::string_view line = std::string_view(buffer_).substr(position_, end - position_);
    position_ = end + 1;
    const std::size_t begin = line.find(kGreeting);
    if (begin == std::string_view::npos) continue;
    if (auto path = from_hex(line.substr(begin + kGreeting.size()))) return path;
  }
  if (buffer_.size() - position_ > kLongestGreetingBytes) position_ = buffer_.size() - kLongestGreetingBytes;
  return std::nullopt;
}

std::optional<TunnelMessage> TunnelReader::next() {
  std::string_view rest = std::string_view(buffer_).substr(position_);
  Lengths lengths;
  if (rest.size() < sizeof lengths) return std::nullopt;
  std::memcpy(&lengths, rest.data(), sizeof lengths);
  if (lengths.viewer_bytes > kLongestViewerBytes || lengths.body_bytes > kHeaderBytes + kMaxPayloadBytes)
    throw Error("something other than Stepscope wrote to the connection; check the login scripts there");
  rest.remove_prefix(sizeof lengths);
  if (rest.size() < lengths.viewer_bytes + lengths.body_bytes) return std::nullopt;
  position_ += sizeof lengths + lengths.viewer_bytes + lengths.body_bytes;
  return TunnelMessage{std::string(rest.substr(0, lengths.viewer_bytes)),
                       std::string(rest.substr(lengths.viewer_bytes, lengths.body_bytes))};
}

}  // namespace stepscope
