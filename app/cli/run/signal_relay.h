// Makes the supervisor transparent: the command gets each signal once, as if it had been started directly.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>

namespace stepscope {

class SignalRelay {
 public:
  // Holds back signals for the rest of the process's life. Threads inherit that, so start them later.
  SignalRelay();

  // In a new process: gives back the mask and dispositions that this process started with.
  void restore_in_child() const;

  // Passes signals on until the child has ended, and returns its status from waitpid.
  // `on_other_child` is called when another child may have ended.
  int relay_until_exit(pid_t child, const std::function<void()>& on_other_child) const;

 private:
  sigset_t held_{};
  sigset_t original_mask_{};
  sighandler_t original_child_handler_ = SIG_DFL;
};

// Dies by the signal that the status names; if it names none, returns its exit code.
int exit_like(int status);

}  // namespace stepscope
