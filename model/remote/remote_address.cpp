#include "model/remote/remote_address.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <optional>

#include "model/format/error.h"
#include "model/remote/keys.h"

namespace stepscope {
namespace {

struct Parts {
  std::string authority;
  std::string user;
  std::string host;
  std::optional<std::uint16_t> port;
  std::string path;  // With its slash.
};

// ssh puts these into the shell commands of its configuration, and takes a leading dash for an option.
bool is_plain_name(const std::string& name, std::string_view punctuation) {
  return !name.empty() && name.front() != '-' && std::ranges::all_of(name, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

std::optional<Parts> split(const std::string& address) {
  const std::string rest = address.substr(address.find("://") + 3);
  Parts parts{.authority = rest.substr(0, rest.find('/'))};
  parts.path = rest.substr(parts.authority.size());
  parts.host = parts.authority;
  if (const std::size_t at = parts.host.rfind('@'); at != std::string::npos) {
    parts.user = parts.host.substr(0, at);
    parts.host.erase(0, at + 1);
    if (!is_plain_name(parts.user, "._-@+")) return std::nullopt;
  }
  if (const std::size_t colon = parts.host.rfind(':');
      colon != std::string::npos && !parts.host.ends_with(']')) {
    const char* end = parts.host.data() + parts.host.size();
    const auto read = std::from_chars(parts.host.data() + colon + 1, end, parts.port.emplace());
    if (read.ec != std::errc() || read.ptr != end) return std::nullopt;
    parts.host.erase(colon);
  }
  const bool is_bracketed = parts.host.starts_with('[') && parts.host.ends_with(']');
  if (is_bracketed) parts.host = parts.host.substr(1, parts.host.size() - 2);
  if (parts.host != "*" && !is_plain_name(parts.host, is_bracketed ? ":." : "._-")) return std::nullopt;
  return parts;
}

}  // namespace

TcpAddress TcpAddress::parse(const std::string& address) {
  const auto parts = split(address);
  if (!parts || !parts->port || !parts->user.empty())
    throw Error(address + " is not an address; write tcp://HOST:PORT");
  return {parts->host, *parts->port, parts->path.size() > 1 ? parse_key(parts->path.substr(1)) : ""};
}

std::string TcpAddress::endpoint() const {
  return "tcp://" + (is_ipv6() ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

SshAddress SshAddress::parse(const std::string& address) {
  const auto parts = split(address);
  if (!parts || parts->host == "*")
    throw Error(address + " is not an address; write ssh://[USER@]HOST[:PORT][/CAPTURE]");
  const bool lacks_root = parts->path == "/" || parts->path.starts_with("/~/");
  return {parts->authority, parts->user.empty() ? parts->host : parts->user + '@' + parts->host,
          parts->port.value_or(0), parts->path.substr(lacks_root ? 1 : 0)};
}

}  // namespace stepscope
