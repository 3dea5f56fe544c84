#include "app/cli/run/group_witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <limits>

#include "app/cli/run/process.h"

namespace stepscope {
namespace {

// Job schedulers signal a job's processes one after another, so ours may come first.
constexpr long kGraceMs = 50;

std::size_t command_line_bytes() {
  std::ifstream command_line("/proc/self/cmdline");
  return command_line.ignore(std::numeric_limits<std::streamsize>::max()).gcount();
}

// A signal sent to the supervisor by name must not reach the witness, or it would pass for the group's.
void take_own_name(std::size_t command_line_bytes) {
  constexpr const char* kName = "signal-witness";
  prctl(PR_SET_NAME, kName);
  if (command_line_bytes > 0) std::strncpy(program_invocation_name, kName, command_line_bytes - 1);
}

[[noreturn]] void answer_questions(int socket) {
  siginfo_t asked{};
  while (recv(socket, &asked, sizeof asked, 0) > 0) {
    siginfo_t own{};
    const bool received = take_signal(asked.si_signo, kGraceMs, own) && own.si_pid == asked.si_pid;
    send(socket, &received, sizeof received, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  const pid_t parent = getpid();
  const std::size_t name_bytes = command_line_bytes();
  pid_ = fork();
  if (pid_ == 0) {
    die_with_parent(parent);
    take_own_name(name_bytes);
    answer_questions(ends[1]);
  }
  close(ends[1]);
  socket_ = ends[0];
}

GroupWitness::~GroupWitness() {
  if (socket_ >= 0) close(socket_);
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
}

bool GroupWitness::also_received(const siginfo_t& signal) const {
  if (pid_ <= 0) return false;
  // It may have been stopped with the group and not continued with us.
  siginfo_t stop{};
  if (waitid(P_PID, pid_, &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid == pid_) kill(pid_, SIGCONT);
  bool received = false;
  if (send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0) recv(socket_, &received, sizeof received, 0);
  return received;
}

bool take_signal(int number, long wait_ms, siginfo_t& taken) {
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, number);
  const timespec limit{.tv_sec = 0, .tv_nsec = wait_ms * 1'000'000};
  return sigtimedwait(&only, &taken, &limit) == number;
}

}  // namespace stepscope
