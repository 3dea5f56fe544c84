#include "app/cli/closing_check.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "app/cli/last_summaries.h"
#include "model/analysis/findings/diagnose.h"
#include "model/analysis/report_findings.h"
#include "model/sources/capture_files.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;

// Processor time, so that a busy machine gets the same answer, if later.
constexpr Seconds kAllowance{0.2};
constexpr Seconds kAllowanceAfterFault{3};

constexpr std::size_t kBudgetBytes = std::size_t{128} << 20;  // For steps, and again for spans.
constexpr Seconds kReadInterval{1};
constexpr double kRestAfterReading = 6;  // Times as long as it took.
constexpr double kRestAfterDiagnosis = 30;

Seconds processor_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Seconds usual_allowance() {
  const char* text = std::getenv("STEPSCOPE_CHECK_SECONDS");
  const double asked = text != nullptr ? std::strtod(text, nullptr) : 0;
  return asked > 0 ? Seconds(asked) : kAllowance;
}

bool ends_in_non_finite(const Process& process) {
  if (process.history.steps.empty()) return false;
  const Step& last = process.history.steps.back();
  return !std::isfinite(last.loss.value_or(0)) ||
         (!last.skipped && !std::isfinite(last.gradient_norm.value_or(0)));
}

// Reads the files rather than the socket, which would cost the trainer something.
class ClosingCheck {
 public:
  explicit ClosingCheck(const std::string& folder)
      : folder_(folder),
        options_{.on_progress = [this](const SourceProgress&) { pace_reading(); }, .skips_tensors = true},
        reading_{options_, FrameAdapter(store_, {}, options_.skips_tensors)} {
    store_.set_history_budget(kBudgetBytes);
    store_.set_detail_budget(kBudgetBytes);
  }

  [[noreturn]] void run() {
    if (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) > 0) {
      await_end();
      // Nothing has been followed, and the reading may not get that far in the usual time.
      if (last_summaries_hold_non_finite(folder_)) has_fault_ = true;
    }
    std::thread([this] { keep_time(); }).detach();
    while (!rest(kReadInterval)) follow();
    is_last_reading_ = true;
    const bool is_whole = read();
    reading_.adapter.release_all();
    if (!reading_.adapter.has_delivered() && is_whole) finish("");
    const SnapshotPtr snapshot = store_.snapshot();
    allow_for_faults(*snapshot);
    const bool has_every_step =
        !snapshot->processes.empty() &&
        std::ranges::all_of(snapshot->processes, [](const auto& each) { return each->ended; });
    const Extent extent = is_whole ? Extent::Whole : has_every_step ? Extent::EveryStep : Extent::Start;
    finish(findings_in_brief(*snapshot, diagnose(*snapshot), extent));
  }

 private:
  void follow() {
    if (!read() || Clock::now() < diagnosis_due_) return;
    const Seconds before = processor_time();
    const SnapshotPtr snapshot = store_.snapshot();
    if (snapshot->processes.empty()) return;
    const Diagnosis diagnosis = diagnose(*snapshot, end_.get_token());
    if (end_.stop_requested()) return;
    std::string text = findings_in_brief(*snapshot, diagnosis, Extent::Start);
    diagnosis_due_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(kRestAfterDiagnosis *
                                                                                (processor_time() - before));
    const std::scoped_lock lock(mutex_);
    answer_so_far_ = std::move(text);
  }

  bool read() {
    rested_at_ = processor_time();
    try {
      read_capture_folder(folder_, reading_);
      return true;
    } catch (const ReadStopped&) {
      return false;
    }
  }

  // At the end of the run a reading starts again, since it takes every step's summary first.
  void pace_reading() {
    if (!is_last_reading_) {
      const Seconds now = processor_time();
      if (rest(kRestAfterReading * (now - std::exchange(rested_at_, now)))) throw ReadStopped{};
      return;
    }
    if (share_used() < 0.5) return;
    allow_for_faults(*store_.snapshot());
    if (share_used() >= 0.5) throw ReadStopped{};
  }

  void allow_for_faults(const Snapshot& snapshot) {
    if (std::ranges::any_of(snapshot.processes, [](const auto& each) { return ends_in_non_finite(*each); }))
      has_fault_ = true;
  }

  double share_used() const {
    return (processor_time() - ended_at_) /
           (has_fault_ ? std::max(allowance_, kAllowanceAfterFault) : allowance_);
  }

  bool rest(Seconds time) {  // Whether the run has ended.
    std::unique_lock lock(mutex_);
    woken_.wait_for(lock, end_.get_token(), time, [] { return false; });
    return end_.stop_requested();
  }

  void await_end() {
    char word = 0;
    has_fault_ = ::read(STDIN_FILENO, &word, 1) == 1 && word == kCommandFailed;
    ended_at_ = processor_time();
    end_.request_stop();
  }

  // On a thread of its own, so that the limit holds whatever the other is doing.
  [[noreturn]] void keep_time() {
    if (!end_.stop_requested()) await_end();
    while (share_used() < 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::unique_lock lock(mutex_);
    const std::string text = answer_so_far_;
    lock.unlock();
    finish(text);
  }

  [[noreturn]] void finish(const std::string& text) {
    mutex_.lock();  // For good: only one thread answers.
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
    _exit(0);  // Freeing the store would take longer than the check.
  }

  const std::string& folder_;
  const Seconds allowance_ = usual_allowance();
  Store store_;
  ReadOptions options_;
  Reading reading_;
  bool is_last_reading_ = false;
  Seconds rested_at_{};
  Clock::time_point diagnosis_due_;

  std::stop_source end_;
  Seconds ended_at_{};  // Written before the stop is requested.
  std::atomic<bool> has_fault_{false};
  std::mutex mutex_;
  std::condition_variable_any woken_;
  std::string answer_so_far_ = "there was no time to check for faults; `stepscope report` does\n";
};

}  // namespace

void run_closing_check(const std::string& capture_folder) {
  // It never takes a processor from training when it wakes. A lower priority could not be raised again at
  // the end, so it rests instead.
  const sched_param none{};
  sched_setscheduler(0, SCHED_BATCH, &none);
  ClosingCheck(capture_folder).run();
}

}  // namespace stepscope
