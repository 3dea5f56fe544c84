// The addresses that cross a network. Each function throws Error for one that is malformed.
#pragma once

#include <string>

namespace stepscope {

// tcp://HOST:PORT[/KEY]
struct TcpAddress {
  std::string host;  // An IPv6 one without its brackets.
  int port = 0;
  std::string server_key;  // As bytes. Empty if both ends have the same key.

  static TcpAddress parse(const std::string& address);
  bool is_ipv6() const { return host.find(':') != std::string::npos; }
  std::string endpoint() const;  // Without the key.
};

// ssh://[USER@]HOST[:PORT][/CAPTURE]
struct SshAddress {
  std::string authority;  // All between ssh:// and the capture.
  std::string destination;
  int port = 0;         // 0 leaves it to ssh.
  std::string capture;  // Absolute, or from ~/. Empty for the one run that is going on there.

  static SshAddress parse(const std::string& address);
};

}  // namespace stepscope
