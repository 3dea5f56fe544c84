// Steps across a chart. Step n lies between positions n and n + 1.
#pragma once

#include <cstdint>
#include <optional>

#include "widgets/shared/series.h"

namespace stepscope {

// The least of 1, 2, 5, 10, 20, ... that is no less than the value.
std::int64_t round_up_to_nice(double value);

// Shows every step until it is zoomed; zoomed, it keeps to the newest step if that was in view.
class StepAxis {
 public:
  void set_pixels(double left_px, double width_px);
  void set_step_count(std::int64_t count);

  std::int64_t step_count() const { return count_; }
  double first() const { return first_; }
  double last() const { return first_ + span_; }
  double step_width_px() const { return width_px_ / span_; }
  double x_of(double position) const { return left_px_ + ((position - first_) * step_width_px()); }
  double centre_of(std::int64_t step) const { return x_of(static_cast<double>(step) + 0.5); }
  double position_at(double x) const { return first_ + ((x - left_px_) / step_width_px()); }

  // Cover the view with a step to spare, are at least a pixel wide, and begin at multiples of their width so
  // that panning does not make them shimmer.
  StepBuckets buckets() const;
  double left_of(const StepBuckets& buckets, std::int64_t bucket) const;
  double right_of(const StepBuckets& buckets, std::int64_t bucket) const;
  double centre_of(const StepBuckets& buckets, std::int64_t bucket) const;
  std::optional<std::int64_t> bucket_at(const StepBuckets& buckets, double x) const;

  void zoom(double factor, double anchor_x);
  void pan(double distance_px);
  void fit();
  void bring_into_view(std::int64_t step);

  bool operator==(const StepAxis&) const = default;

 private:
  double whole_span() const;
  void place(double first, double span);

  static constexpr double kMinSpan = 10;
  double left_px_ = 0;
  double width_px_ = 1;
  std::int64_t count_ = 0;
  double first_ = 0;
  double span_ = kMinSpan;
};

}  // namespace stepscope
