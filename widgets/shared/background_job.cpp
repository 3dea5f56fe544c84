#include "widgets/shared/background_job.h"

#include <unistd.h>

#include <algorithm>

namespace stepscope {
namespace {

int running_jobs = 0;

// To the training run and to the painting. On Linux, niceness is a thread's own, and Qt's priorities are not.
void give_way() {
  constexpr int kNiceness = 10;
  [[maybe_unused]] thread_local const int once = ::nice(kNiceness);
}

}  // namespace

std::chrono::milliseconds rest_after_work(std::chrono::steady_clock::time_point began) {
  constexpr std::chrono::milliseconds kShortestRest{150};
  constexpr int kRestPerWork = 4;  // The training run shares these processors.
  const auto took = std::chrono::steady_clock::now() - began;
  return std::max(kShortestRest, std::chrono::duration_cast<std::chrono::milliseconds>(took * kRestPerWork));
}

BackgroundJob::BackgroundJob() { pool_.setMaxThreadCount(1); }

BackgroundJob::~BackgroundJob() {
  cancel();
  pool_.waitForDone();
  set_running(false);
}

bool BackgroundJob::any_busy() { return running_jobs > 0; }

void BackgroundJob::cancel() {
  ++wanted_number_;
  waiting_ = nullptr;
  stop_.request_stop();
}

void BackgroundJob::submit(Task task) {
  waiting_ = std::move(task);
  if (!running_) run_waiting();
}

void BackgroundJob::run_waiting() {
  set_running(static_cast<bool>(waiting_));
  if (!running_) return;
  stop_ = {};
  pool_.start(
      [this, task = std::exchange(waiting_, nullptr), stop = stop_.get_token(), number = wanted_number_] {
        give_way();
        QMetaObject::invokeMethod(
            &receiver_, [this, number, delivery = task(stop)] { finish(number, delivery); },
            Qt::QueuedConnection);
      });
}

void BackgroundJob::finish(std::uint64_t number, const Delivery& delivery) {
  run_waiting();
  if (number == wanted_number_) delivery();
}

void BackgroundJob::set_running(bool running) {
  running_jobs += static_cast<int>(running) - static_cast<int>(running_);
  running_ = running;
}

}  // namespace stepscope
