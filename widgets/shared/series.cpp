#include "widgets/shared/series.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "model/format/digest.h"

namespace stepscope {

Extent Extent::of_mark(std::int64_t step, std::uint8_t mark) {
  return {.minimum_step = step, .maximum_step = step, .non_finite_step = step, .marks = mark};
}

Extent Extent::of_value(std::int64_t step, double value) {
  if (!std::isfinite(value)) return of_mark(step, SeriesMarks::kNonFinite);
  return {.minimum = value, .maximum = value, .minimum_step = step, .maximum_step = step};
}

Extent Extent::of_norm(std::int64_t step, double norm) {
  return norm <= 0 ? of_mark(step, SeriesMarks::kZero) : of_value(step, norm);
}

Extent Extent::of_digest(const ValueDigest& values) {
  return {.minimum = values.minimum,
          .maximum = values.maximum,
          .minimum_step = values.minimum_step,
          .maximum_step = values.maximum_step,
          .non_finite_step = values.first_non_finite_step,
          .marks = values.non_finite > 0 ? SeriesMarks::kNonFinite : std::uint8_t{0}};
}

void Extent::add(const Extent& other) {
  if (other.minimum < minimum) {
    minimum = other.minimum;
    minimum_step = other.minimum_step;
  }
  if (other.maximum > maximum) {
    maximum = other.maximum;
    maximum_step = other.maximum_step;
  }
  if (other.has(SeriesMarks::kNonFinite) &&
      (!has(SeriesMarks::kNonFinite) || other.non_finite_step < non_finite_step)) {
    non_finite_step = other.non_finite_step;
  }
  marks |= other.marks;
}

void Series::update_compacted(const StepLog& steps,
                              const std::function<Extent(const CompactedSteps&)>& read) {
  if (compacted_steps_ == steps.compacted_count() && compacted_.size() == steps.compacted().size()) return;
  compacted_steps_ = steps.compacted_count();
  compacted_.clear();
  for (const CompactedSteps& bucket : steps.compacted())
    compacted_.push_back({bucket.first_step, bucket.end_step, read(bucket)});
}

void Series::add_compacted(std::int64_t first_step, std::int64_t end_step, Extent& extent) const {
  if (first_step >= end_step) return;
  auto bucket = std::ranges::upper_bound(compacted_, first_step, {}, &Compacted::end_step);
  for (; bucket != compacted_.end() && bucket->first_step < end_step; ++bucket) extent.add(bucket->extent);
}

Extent Series::node(std::size_t level, std::size_t index) const {
  return level == 0 ? point_at_(index) : levels_[level - 1][index];
}

void Series::forget_from(std::size_t index) {
  for (std::vector<Extent>& level : levels_) {
    index /= kFanOut;
    level.resize(std::min(level.size(), index));
  }
}

void Series::summarise() {
  std::size_t level = 0;
  for (std::size_t count = size_ / kFanOut; count > 0; count /= kFanOut, ++level) {
    if (levels_.size() == level) levels_.emplace_back();
    for (std::size_t index = levels_[level].size(); index < count; ++index) {
      Extent parent;
      for (std::size_t child = 0; child < kFanOut; ++child)
        parent.add(node(level, (index * kFanOut) + child));
      levels_[level].push_back(parent);
    }
  }
}

std::size_t Series::first_index_at(std::int64_t step, std::size_t from) const {
  const auto is_before = [&](std::size_t index) { return point_at_(index).minimum_step < step; };
  if (from == size_ || !is_before(from)) return from;
  // Most series have one point a step, which tells where to look.
  const std::size_t guess = from + static_cast<std::size_t>(step - point_at_(from).minimum_step);
  if (guess < size_ && is_before(guess - 1) && !is_before(guess)) return guess;
  const auto indices = std::views::iota(from, size_);
  return from + static_cast<std::size_t>(std::ranges::partition_point(indices, is_before) - indices.begin());
}

Extent Series::fold(std::size_t begin, std::size_t end) const {
  Extent extent;
  while (begin < end) {
    std::size_t level = 0;
    std::size_t width = 1;
    while (begin % (width * kFanOut) == 0 && begin + (width * kFanOut) <= end) {
      width *= kFanOut;
      ++level;
    }
    extent.add(node(level, begin / width));
    begin += width;
  }
  return extent;
}

Extent Series::extent(std::int64_t first_step, std::int64_t end_step) const {
  const std::size_t begin = first_index_at(first_step, 0);
  Extent extent = fold(begin, first_index_at(end_step, begin));
  add_compacted(first_step, end_step, extent);
  return extent;
}

std::vector<Extent> Series::reduce(const StepBuckets& buckets) const {
  std::vector<Extent> extents;
  extents.reserve(static_cast<std::size_t>(buckets.count));
  std::size_t begin = first_index_at(buckets.first_step, 0);
  for (std::int64_t bucket = 0; bucket < buckets.count; ++bucket) {
    const std::size_t end = first_index_at(buckets.begin_of(bucket + 1), begin);
    add_compacted(buckets.begin_of(bucket), buckets.begin_of(bucket + 1),
                  extents.emplace_back(fold(begin, end)));
    begin = end;
  }
  return extents;
}

}  // namespace stepscope
