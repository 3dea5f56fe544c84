// Which stretch of time the timeline shows, and how that moves with a live run.
#pragma once

#include <optional>

#include "model/store/snapshot.h"

namespace stepscope {

// The detailed step of median duration; failing that, the median of the first steps.
std::optional<std::int64_t> typical_step(const Process& process);

// The newest detailed step whose operators have arrived.
std::optional<std::int64_t> newest_detailed_step(const Process& process);

class Camera {
 public:
  TimeRange view() const { return view_; }
  // Whether the user or a live run has chosen the view, which new data must then leave alone.
  bool placed() const { return placed_; }
  // The step that follow() stands on.
  std::optional<std::int64_t> followed_step() const { return followed_step_; }

  void set_bounds(TimeRange bounds);
  void shift(std::int64_t by_ns);  // The same view, on another clock.
  void open_on(const Process& process, std::optional<std::int64_t> step);
  void show(TimeRange range);  // With a margin.
  void show_all();
  void bring_into_view(TimeRange span, double width_px);
  void zoom(double factor, std::int64_t anchor_ns);
  void move_to(std::int64_t begin_ns);

  // Stands on the newest detailed step, as an oscilloscope does on its trigger, so that a fast run can be
  // read. A zoomed view keeps its width and its place within the step; one of several steps rolls along.
  void follow(const Process& process);

 private:
  void place(std::int64_t begin_ns, std::int64_t duration_ns);
  void place_around(TimeRange range);
  void follow_step(TimeRange step);

  TimeRange bounds_;
  TimeRange view_{0, 1};
  std::optional<std::int64_t> followed_step_;
  std::optional<std::int64_t> followed_begin_ns_;
  bool placed_ = false;
  bool zoomed_ = false;
  bool shows_all_ = false;
};

}  // namespace stepscope
