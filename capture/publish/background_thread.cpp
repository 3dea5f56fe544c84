#include "capture/publish/background_thread.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <future>
#include <memory>
#include <utility>

#include "capture/publish/signals_blocked.h"
#include "model/format/error.h"

namespace stepscope {

std::thread start_guest_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    throw Error("cannot start publishing: " + error.code().message() + "; raise the limit on threads");
  }
}

void wait_at_most(std::chrono::milliseconds patience, std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  const std::future<void> done = task->get_future();
  std::thread thread;
  try {
    thread = start_guest_thread("stepscope-end", [task] { (*task)(); });
  } catch (const Error&) {
    return (*task)();
  }
  if (done.wait_for(patience) == std::future_status::ready) {
    thread.join();
  } else {
    thread.detach();
  }
}

BackgroundThread::BackgroundThread() : wake_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wake_) throw Error("cannot start publishing: " + errno_text() + "; raise the limit on open files");
}

BackgroundThread::~BackgroundThread() {
  stopping_ = true;
  wake();
  if (thread_.joinable()) thread_.join();
}

void BackgroundThread::start(std::function<void()> body) {
  thread_ = start_guest_thread("stepscope-io", std::move(body));
}

void BackgroundThread::wake() { ::eventfd_write(wake_.get(), 1); }

void BackgroundThread::clear_wake() {
  eventfd_t count = 0;
  ::eventfd_read(wake_.get(), &count);
}

void BackgroundThread::sleep(std::chrono::milliseconds timeout) const {
  pollfd item{.fd = wake_.get(), .events = POLLIN};
  ::poll(&item, 1, static_cast<int>(timeout.count()));
}

}  // namespace stepscope
