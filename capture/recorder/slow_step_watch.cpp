#include "capture/recorder/slow_step_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSlowFactor = 3;
constexpr std::int64_t kLeastLossNs = 50'000'000;
constexpr std::int64_t kStepsToLearn = 16;

}  // namespace

std::int64_t waited_for_processor_ns() {
  const FileDescriptor file(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
  std::array<char, 96> text{};
  if (!file || read(file.get(), text.data(), text.size()) <= 0) return 0;
  const auto* space = std::ranges::find(text, ' ');  // The second number.
  std::int64_t waited_ns = 0;
  if (space != text.end()) std::from_chars(space + 1, text.data() + text.size(), waited_ns);
  return waited_ns;
}

// Detail is slow by itself, and more forward passes than usual are a validation.
bool SlowStepWatch::is_slow(const FinishedStep& step) const {
  return usual_ns_ > 0 && !step.detailed && step.duration_ns - step.own_ns > kSlowFactor * usual_ns_ &&
         step.forward_passes <= forward_passes_.median();
}

std::optional<std::int64_t> SlowStepWatch::observe(const FinishedStep& step) {
  lost_ns_ = is_slow(step) ? lost_ns_ + step.duration_ns - usual_ns_ : 0;
  since_waited_read_ns_ += step.duration_ns;
  std::optional<std::int64_t> found;
  if (lost_ns_ >= kLeastLossNs || (lost_ns_ == 0 && since_waited_read_ns_ >= kLeastLossNs)) {
    // Operators would not show that other processes had the processor.
    const std::int64_t waited_ns = waited_ns_();
    const std::int64_t crowded_ns = std::max<std::int64_t>(0, waited_ns - waited_before_ns_);
    if (lost_ns_ > 2 * crowded_ns && limit_.allows(step.number)) found = usual_ns_;
    waited_before_ns_ = waited_ns;
    lost_ns_ = since_waited_read_ns_ = 0;
  }
  if (step.detailed || step.follows_pause) return found;
  durations_ns_.add(step.duration_ns);
  forward_passes_.add(step.forward_passes);
  if (++steps_since_usual_ == kStepsToLearn) {
    usual_ns_ = durations_ns_.median();
    steps_since_usual_ = 0;
  }
  return found;
}

}  // namespace stepscope
