// A viewer's way to the gateway of a run on another machine.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace stepscope {

class SshTunnel;
class ViewerContext;

// Sends the context's later sockets to the gateway. After a cut, they connect again by themselves.
class Link {
 public:
  // Returns once the other end has let us in, and calls `while_waiting`, which may throw, until then.
  // Throws Error that says why it did not.
  Link(const std::string& address, ViewerContext& context, const std::function<void()>& while_waiting);
  ~Link();

  // An address that names this capture even when other runs have started there.
  const std::string& lasting_address() const { return lasting_address_; }

 private:
  std::unique_ptr<SshTunnel> tunnel_;
  std::string lasting_address_;
};

}  // namespace stepscope
