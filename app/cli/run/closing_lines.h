// What `stepscope run` says of the findings when the command has ended.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "model/format/file_descriptor.h"

namespace stepscope {

// The check follows the capture in a process of its own, so that its answer is nearly ready at the end and
// nothing that goes wrong there can change our exit code. Make it while signals are blocked.
class ClosingLines {
 public:
  explicit ClosingLines(const std::string& capture_path);
  ClosingLines(const ClosingLines&) = delete;
  ClosingLines& operator=(const ClosingLines&) = delete;
  ~ClosingLines();

  // Once. Gives up after a few seconds, or at a signal such as Ctrl-C's. None if the capture cannot be read.
  std::vector<std::string> take(bool command_failed);

 private:
  FileDescriptor output_;
  FileDescriptor input_;
  pid_t checker_ = 0;
};

}  // namespace stepscope
