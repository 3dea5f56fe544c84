#include "app/cli/run/signal_relay.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/cli/run/group_witness.h"

namespace stepscope {
namespace {

// Lets a blocked signal have its usual effect on this process.
void submit_to(int number) {
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, number);
  raise(number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

bool is_pending(int number) {
  sigset_t pending{};
  sigpending(&pending);
  return sigismember(&pending, number) == 1;
}

void relay(siginfo_t signal, pid_t child, const GroupWitness& witness) {
  // From our own write to a closed pipe, or from the command to what it takes for its parent.
  const bool internal = signal.si_pid == getpid() || signal.si_pid == child;
  if (witness.also_received(signal) && getpgid(child) == getpgrp()) {
    // The witness may have got a quick repeat as one signal where we got two.
    while (take_signal(signal.si_signo, 0, signal)) witness.also_received(signal);
  } else if (!internal) {
    kill(child, signal.si_signo);
  }
}

}  // namespace

SignalRelay::SignalRelay() {
  sigfillset(&held_);
  // The terminal sends these to a background job as a whole, and the shell has to see us stop.
  sigdelset(&held_, SIGTTIN);
  sigdelset(&held_, SIGTTOU);
  pthread_sigmask(SIG_BLOCK, &held_, &original_mask_);
  original_child_handler_ = std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the status would be lost.
}

void SignalRelay::restore_in_child() const {
  std::signal(SIGCHLD, original_child_handler_);
  pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
}

int SignalRelay::relay_until_exit(pid_t child, const std::function<void()>& on_other_child) const {
  const GroupWitness witness;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t signal{};
    const int number = sigwaitinfo(&held_, &signal);
    if (number == SIGCHLD) {
      on_other_child();
    } else if (number > 0) {
      relay(signal, child, witness);
      if (number == SIGTSTP && !is_pending(SIGCONT)) submit_to(SIGTSTP);
    }
  }
  return status;
}

int exit_like(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  prctl(PR_SET_DUMPABLE, 0);  // Our core file would replace the command's.
  std::signal(WTERMSIG(status), SIG_DFL);
  submit_to(WTERMSIG(status));
  return 128 + WTERMSIG(status);  // A container's first process cannot kill itself.
}

}  // namespace stepscope
