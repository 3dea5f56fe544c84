#include "model/store/step_log.h"

#include <algorithm>
#include <utility>

#include "model/format/digest.h"

namespace stepscope {

CompactedSteps::CompactedSteps(Digest of_steps)
    : first_step(of_steps.first_step),
      end_step(of_steps.end_step),
      stand_in{.time = {of_steps.begin_ns, of_steps.end_ns}, .compacted = true, .number = first_step},
      digest(std::make_shared<const Digest>(std::move(of_steps))) {}

const Step& StepLog::earlier(std::size_t number) const {
  const CompactedSteps* bucket = bucket_of(static_cast<std::int64_t>(number));
  return bucket != nullptr ? bucket->stand_in : exact_from(static_cast<std::int64_t>(number)).front();
}

std::int64_t StepLog::first_ending_after(std::int64_t time_ns) const {
  const auto step =
      std::ranges::upper_bound(exact_, time_ns, {}, [](const Step& each) { return each.time.end_ns; });
  const std::int64_t number = step != exact_.end() ? step->number : static_cast<std::int64_t>(size_);
  const auto buckets = compacted();
  const auto bucket = std::ranges::upper_bound(
      buckets, time_ns, {}, [](const CompactedSteps& each) { return each.stand_in.time.end_ns; });
  return bucket != buckets.end() ? std::min(number, bucket->first_step) : number;
}

StepLog::Stretch StepLog::exact_from(std::int64_t number) const {
  const auto count = static_cast<std::int64_t>(size_);
  if (number >= latest_stretch_begin())
    return {exact_.end() - (count - std::min(number, count)), exact_.end()};
  return {std::ranges::lower_bound(exact_, number, {}, &Step::number), exact_.end()};
}

StepLog::Stretch StepLog::exact_in(std::int64_t first_step, std::int64_t end_step) const {
  return {exact_from(first_step).begin(), exact_from(std::max(first_step, end_step)).begin()};
}

std::vector<StepLog::Stretch> StepLog::stretches() const {
  std::vector<Stretch> all;
  std::int64_t first_step = 0;
  for (const CompactedSteps& bucket : compacted()) {
    if (first_step < bucket.first_step) all.push_back(exact_in(first_step, bucket.first_step));
    first_step = bucket.end_step;
  }
  if (latest_from_ < size_) all.push_back(exact_from(first_step));
  return all;
}

std::span<const CompactedSteps> StepLog::compacted() const {
  return compacted_ ? std::span(*compacted_) : std::span<const CompactedSteps>();
}

std::span<const CompactedSteps> StepLog::compacted_in(std::int64_t first_step, std::int64_t end_step) const {
  if (first_step >= end_step || first_step >= latest_stretch_begin()) return {};
  const auto buckets = compacted();
  return {std::ranges::upper_bound(buckets, first_step, {}, &CompactedSteps::end_step),
          std::ranges::lower_bound(buckets, end_step, {}, &CompactedSteps::first_step)};
}

const CompactedSteps* StepLog::bucket_of(std::int64_t number) const {
  if (number >= latest_stretch_begin()) return nullptr;
  const auto found = compacted_in(number, number + 1);
  return found.empty() ? nullptr : found.data();
}

const CompactedSteps* StepLog::bucket_at(std::int64_t time_ns) const {
  const auto buckets = compacted();
  const auto bucket = std::ranges::lower_bound(
      buckets, time_ns, {}, [](const CompactedSteps& each) { return each.stand_in.time.end_ns; });
  return bucket != buckets.end() && bucket->stand_in.time.begin_ns < time_ns ? &*bucket : nullptr;
}

void StepLog::push_back(Step step) {
  step.number = static_cast<std::int64_t>(size_++);
  exact_.push_back(step);
}

void StepLog::replace(std::size_t number, Step step) {
  step.number = static_cast<std::int64_t>(number);
  exact_.replace(exact_from(step.number).begin() - exact_.begin(), step);
}

void StepLog::compact(std::vector<CompactedSteps> buckets) {
  if (buckets.empty()) return;
  compacted_ = std::make_shared<const std::vector<CompactedSteps>>(std::move(buckets));
  latest_from_ = static_cast<std::size_t>(compacted_->back().end_step);
  size_ = std::max(size_, latest_from_);
  exact_.keep_if([this](const Step& step) { return bucket_of(step.number) == nullptr; });
}

}  // namespace stepscope
