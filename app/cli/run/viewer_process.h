#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "app/cli/run/signal_relay.h"

namespace stepscope {

// The window on a run. It shares no terminal, pipe or signal with the run, and stays open after it.
class ViewerProcess {
 public:
  // Throws Error if the viewer cannot start.
  ViewerProcess(const std::string& capture_path, const SignalRelay& signals);

  // How the viewer ended, once, if it has failed. Does not wait.
  std::optional<std::string> take_failure();

 private:
  pid_t pid_ = -1;
};

}  // namespace stepscope
