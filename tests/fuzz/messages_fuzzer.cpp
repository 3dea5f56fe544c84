// All that a server or a viewer parses of what the other sends, and the addresses that lead there.
#include <cstdint>
#include <string>
#include <string_view>

#include "model/format/address.h"
#include "model/format/error.h"
#include "model/format/messages.h"
#include "model/remote/remote_address.h"
#include "model/remote/tunnel.h"
#include "tests/fuzz/look_at.h"

namespace stepscope {
namespace {

// A gateway passes on what it decoded, so that must mean the same to the process.
void read_messages(std::string_view payload) {
  if (const auto request = decode_request(plain_frame({.kind = FrameKind::Request}, payload).view())) {
    require(request->commands.size() <= kMaxCommandsInRequest);
    require(decode_request(encode_message(*request).view()) == request);
  }
  if (const auto status = decode_status(plain_frame({.kind = FrameKind::Status}, payload).view())) {
    for (const std::string& address : status->process_addresses) stream_at(address);
  }
  parse_frame(payload);
}

void read_tunnel(std::string_view bytes) {
  TunnelReader reader;
  reader.push(bytes);
  if (!reader.take_greeting()) return;
  while (const auto message = reader.next()) require(message->body.size() < bytes.size());
}

void read_ssh_address(std::string_view text) {
  const SshAddress address = SshAddress::parse("ssh://" + std::string(text));
  require(!address.destination.starts_with('-'));
  require(address.destination.find_first_of(" \t\n'\"`$;&|<>(){}%\\*?") == std::string::npos);
}

// An argument ends at its first NUL, and so does an error that quotes it.
void read_tcp_address(std::string_view text) {
  TcpAddress::parse("tcp://" + std::string(text.substr(0, text.find('\0'))));
}

}  // namespace
}  // namespace stepscope

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  read_messages(bytes);
  for (const auto read : {read_tunnel, read_ssh_address, read_tcp_address}) {
    try {
      read(bytes);
    } catch (const Error& error) {
      require(*error.what() != '\0');
    }
  }
  return 0;
}
