// The finished steps of one process: exact ones, and buckets that stand for the rest.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "model/store/append_log.h"
#include "model/store/time_range.h"

namespace stepscope {

struct Digest;                           // See model/format/digest.h.
enum class DetailReason : std::uint8_t;  // See model/format/detail_reason.h.

enum class Phase : std::uint8_t { Data, Forward, Backward, Optimizer };
inline constexpr std::size_t kPhaseCount = 4;

enum class StepDetail : std::uint8_t { Light, Partial, Full };

struct Step {
  // Step 0 begins with its first phase; what precedes it is set-up. Each later one begins at the last's end,
  // or when the recording was resumed.
  TimeRange time;
  std::array<std::int64_t, kPhaseCount> phase_ns{};  // By Phase. The rest of the step is "other".
  std::optional<double> loss;
  std::optional<double> gradient_norm;         // Over all parameters; none if one could not be read.
  std::optional<double> norm_before_clipping;  // Over the parameters that were clipped.
  std::optional<std::uint64_t> live_bytes;
  std::optional<std::uint64_t> peak_bytes;
  std::int64_t gradient_pass_ns = 0;  // What reading the gradients cost.
  StepDetail detail = StepDetail::Light;
  bool skipped = false;  // By GradScaler.
  DetailReason reason{};
  bool follows_pause = false;
  std::optional<std::int64_t> collective_ns;  // With some collective running on the host.
  // It only stands in: `time` is that of its whole bucket, `number` the bucket's first, and the rest is
  // unset.
  bool compacted = false;
  std::int64_t number = 0;  // Set by the StepLog.
};

struct CompactedSteps {
  std::int64_t first_step = 0;
  std::int64_t end_step = 0;
  Step stand_in;
  std::shared_ptr<const Digest> digest;

  CompactedSteps() = default;
  explicit CompactedSteps(Digest of_steps);
};

// Has no begin() or end(), as a run may have ten million steps. Go through exact() and compacted().
class StepLog {
 public:
  using Stretch = std::ranges::subrange<AppendLog<Step>::Iterator>;

  std::size_t size() const { return size_; }  // All steps, exact or not. The next one gets this number.
  bool empty() const { return size_ == 0; }
  const Step& operator[](std::size_t number) const {
    return number >= latest_from_ ? exact_[exact_.size() - (size_ - number)] : earlier(number);
  }
  const Step& front() const { return (*this)[0]; }
  const Step& back() const { return (*this)[size_ - 1]; }
  // size() if none does. Among compacted steps, the first of the bucket.
  std::int64_t first_ending_after(std::int64_t time_ns) const;

  const AppendLog<Step>& exact() const { return exact_; }  // In order, with gaps.
  Stretch exact_from(std::int64_t number) const;
  Stretch exact_in(std::int64_t first_step, std::int64_t end_step) const;
  std::vector<Stretch> stretches() const;  // Each without a gap.
  std::int64_t latest_stretch_begin() const { return static_cast<std::int64_t>(latest_from_); }

  // In order. Its address changes with each compaction, and stays valid for as long as a copy of this lives.
  std::span<const CompactedSteps> compacted() const;
  std::span<const CompactedSteps> compacted_in(std::int64_t first_step, std::int64_t end_step) const;
  const CompactedSteps* bucket_of(std::int64_t number) const;  // Null if the step is exact, or is none.
  const CompactedSteps* bucket_at(std::int64_t time_ns) const;
  std::size_t compacted_count() const { return size_ - exact_.size(); }

  // As in AppendLog, these leave copies as they were.
  void push_back(Step step);
  void replace(std::size_t number, Step step);  // An exact one.
  // All the buckets from now on. They may take the place of exact steps, and may go on from the last step.
  void compact(std::vector<CompactedSteps> buckets);

 private:
  const Step& earlier(std::size_t number) const;

  AppendLog<Step> exact_;
  std::shared_ptr<const std::vector<CompactedSteps>> compacted_;
  std::size_t size_ = 0;
  std::size_t latest_from_ = 0;  // Every step from here on is exact.
};

}  // namespace stepscope
