// Makes the system misbehave for a process that preloads or links this.
//
// While a file CAPTURE.full lies beside a capture folder, its disk is full; while CAPTURE.hung does, every
// write and removal in it hangs; while CAPTURE.lost does, so does listing it. hold_drain() keeps the
// recorder's drain thread from waking.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string>
#include <string_view>

namespace {

constexpr useconds_t kPollUs = 2000;

std::atomic<bool> holds_drain = false;
std::atomic<bool> drain_is_held = false;

bool has_fault(std::string_view file, const char* fault) {
  const std::string marker = std::string(file.substr(0, file.rfind('/'))) + fault;
  return ::access(marker.c_str(), F_OK) == 0;
}

void wait_while_hung(std::string_view file) {
  while (has_fault(file, ".hung")) ::usleep(kPollUs);
}

std::string path_of(int descriptor) {
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  return ::readlink(link.c_str(), path.data(), path.size() - 1) > 0 ? path.data() : "";
}

bool is_drain_thread() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return std::string_view(name.data()) == "stepscope-drain";
}

void wait_while_held() {
  while (holds_drain && is_drain_thread()) {
    drain_is_held = true;
    ::usleep(kPollUs);
  }
}

// TSan must see a wait, to know that it lets go of the mutex.
void* next_wait(const std::string& name) {
  if (void* sanitized = ::dlsym(RTLD_DEFAULT, ("__interceptor_" + name).c_str())) return sanitized;
  // Without a version, x86 may give one for the conditions of 2002.
  void* current = ::dlvsym(RTLD_NEXT, name.c_str(), "GLIBC_2.3.2");
  return current != nullptr ? current : ::dlsym(RTLD_NEXT, name.c_str());
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// A full disk takes part of a write, and then fails.
ssize_t write(int descriptor, const void* bytes, size_t count) {
  constexpr size_t kLeastBytes = 16;
  if (const std::string file = path_of(descriptor); file.find(".frames") != std::string::npos) {
    wait_while_hung(file);
    if (has_fault(file, ".full")) {
      errno = ENOSPC;
      if (count < kLeastBytes) return -1;
      count /= 2;
    }
  }
  return ::syscall(SYS_write, descriptor, bytes, count);
}

int unlink(const char* file) noexcept {
  wait_while_hung(file);
  return ::unlinkat(AT_FDCWD, file, 0);
}

DIR* fdopendir(int descriptor) {
  static const auto real = reinterpret_cast<decltype(&fdopendir)>(::dlsym(RTLD_NEXT, "fdopendir"));
  while (has_fault(path_of(descriptor) + "/", ".lost")) ::usleep(kPollUs);
  return real(descriptor);
}

// The C++ library waits with one of these two, by the age of the C library that it was built for.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* deadline) {
  static const auto real =
      reinterpret_cast<decltype(&pthread_cond_clockwait)>(next_wait("pthread_cond_clockwait"));
  wait_while_held();
  return real(condition, mutex, clock, deadline);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* deadline) {
  static const auto real =
      reinterpret_cast<decltype(&pthread_cond_timedwait)>(next_wait("pthread_cond_timedwait"));
  wait_while_held();
  return real(condition, mutex, deadline);
}

void hold_drain(bool holds) {
  drain_is_held = false;
  holds_drain = holds;
  while (holds && !drain_is_held) ::usleep(kPollUs);
}

}  // extern "C"
#pragma GCC visibility pop
