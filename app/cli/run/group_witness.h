// The command shares our process group, so that it keeps the terminal. A signal to the whole group has
// therefore reached it already, and one to us alone has not; but the two look the same on arrival.
// The witness is an idle process in the group, which we ask whether it got the signal too.
#pragma once

#include <sys/types.h>

#include <csignal>

namespace stepscope {

class GroupWitness {
 public:
  // Signals must be blocked already. If no process can be started, it has seen nothing.
  GroupWitness();
  ~GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;

  // Whether it got this signal from the same sender. Each arrival is reported once.
  bool also_received(const siginfo_t& signal) const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

// Takes the blocked signal if it is pending or arrives in time.
bool take_signal(int number, long wait_ms, siginfo_t& taken);

}  // namespace stepscope
