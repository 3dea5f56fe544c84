#include "widgets/shared/step_axis.h"

#include <algorithm>
#include <cmath>

namespace stepscope {

std::int64_t round_up_to_nice(double value) {
  constexpr std::int64_t kLargest = 1'000'000'000'000'000'000;
  for (std::int64_t power = 1; power < kLargest; power *= 10) {
    for (const std::int64_t digit : {1, 2, 5}) {
      if (static_cast<double>(digit * power) >= value) return digit * power;
    }
  }
  return kLargest;
}

void StepAxis::set_pixels(double left_px, double width_px) {
  left_px_ = left_px;
  width_px_ = std::max(1.0, width_px);
}

double StepAxis::whole_span() const { return std::max(kMinSpan, static_cast<double>(count_)); }

void StepAxis::place(double first, double span) {
  span_ = std::clamp(span, kMinSpan, whole_span());
  first_ = std::clamp(first, 0.0, whole_span() - span_);
}

void StepAxis::set_step_count(std::int64_t count) {
  const bool whole = span_ >= whole_span();
  const bool at_newest = first_ >= whole_span() - span_;
  count_ = count;
  place(at_newest ? whole_span() : first_, whole ? whole_span() : span_);
}

StepBuckets StepAxis::buckets() const {
  auto width = static_cast<std::int64_t>(std::ceil(span_ / width_px_));
  // Whole nodes of a series' tree spare reading its points.
  constexpr std::int64_t kNode = Series::kFanOut;
  if (width > 2 * kNode) width = (width + kNode - 1) / kNode * kNode;
  const std::int64_t begin = std::max<std::int64_t>(0, static_cast<std::int64_t>(first_) - 1) / width * width;
  const std::int64_t end = std::min(count_, static_cast<std::int64_t>(std::ceil(last())) + 1);
  return {begin, width, std::max<std::int64_t>(0, (end - begin + width - 1) / width)};
}

double StepAxis::left_of(const StepBuckets& buckets, std::int64_t bucket) const {
  return x_of(static_cast<double>(buckets.begin_of(bucket)));
}

double StepAxis::right_of(const StepBuckets& buckets, std::int64_t bucket) const {
  return x_of(static_cast<double>(std::min(count_, buckets.begin_of(bucket + 1))));
}

double StepAxis::centre_of(const StepBuckets& buckets, std::int64_t bucket) const {
  return (left_of(buckets, bucket) + right_of(buckets, bucket)) / 2;
}

std::optional<std::int64_t> StepAxis::bucket_at(const StepBuckets& buckets, double x) const {
  const auto step = static_cast<std::int64_t>(std::floor(position_at(x)));
  if (step < buckets.first_step || step >= std::min(count_, buckets.end_step())) return std::nullopt;
  return (step - buckets.first_step) / buckets.width;
}

void StepAxis::zoom(double factor, double anchor_x) {
  const double span = std::clamp(span_ / factor, kMinSpan, whole_span());
  place(position_at(anchor_x) - ((anchor_x - left_px_) / width_px_ * span), span);
}

void StepAxis::pan(double distance_px) { place(first_ + (distance_px / step_width_px()), span_); }

void StepAxis::fit() { place(0, whole_span()); }

void StepAxis::bring_into_view(std::int64_t step) {
  const auto position = static_cast<double>(step);
  if (position + 1 <= first_ || position >= last()) place(position - (span_ / 2), span_);
}

}  // namespace stepscope
