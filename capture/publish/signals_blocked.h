// Hold one while starting a thread in someone else's process, whose signal handlers must not run on it.
#pragma once

#include <pthread.h>

#include <csignal>

namespace stepscope {

// A new thread inherits the mask, so there is no moment at which it could take a signal.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace stepscope
