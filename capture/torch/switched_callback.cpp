#include "capture/torch/switched_callback.h"

#include <pthread.h>

#include <mutex>

namespace stepscope::shim {
namespace {

// Switching takes a lock of torch's, which every thread's next operator takes too. Our drain thread switches,
// so a DataLoader worker forked at that moment would wait for ever; with this one held, no fork can happen.
std::mutex switching;

}  // namespace

void SwitchedCallback::set(bool on) const {
  [[maybe_unused]] static const int installed =
      pthread_atfork([] { switching.lock(); }, [] { switching.unlock(); }, [] { switching.unlock(); });
  const std::scoped_lock lock(switching);
  if (on) {
    at::reenableCallback(handle_);
  } else {
    at::disableCallback(handle_);
  }
}

}  // namespace stepscope::shim
