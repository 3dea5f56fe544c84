// Gives a run with any number of processes one address. Each process binds a socket of its own in
// `socket_folder`; this answers viewers with the list of them, from a thread of its own.
#pragma once

#include <memory>
#include <string>

namespace stepscope {

class RunDirectory {
 public:
  // Throws Error if the address cannot be bound.
  RunDirectory(const std::string& address, const std::string& socket_folder, const std::string& capture_path);
  ~RunDirectory();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
