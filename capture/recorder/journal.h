// Gathers the summary records of a recording, follows its steps, and switches detail and pauses at their
// ends. Used under the step tracker's lock.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "capture/recorder/detail_budget.h"
#include "capture/recorder/event_log.h"
#include "capture/recorder/own_time.h"
#include "capture/recorder/pause_control.h"
#include "capture/recorder/series_table.h"
#include "capture/recorder/slow_step_watch.h"
#include "model/format/commands.h"
#include "model/format/step_rule.h"

namespace stepscope {

class Journal {
 public:
  Journal(const ss_torch& torch, EventLog& log, DetailMode mode);

  // Returns whether a step ended, recorded or not. `writer` is the calling thread's.
  bool mark(ThreadWriter& writer, MarkKind kind, std::uint32_t subject = 0);
  std::int64_t last_mark_ns() const { return last_mark_ns_; }
  std::int64_t step_number() const { return step_number_; }  // Of the open step.
  std::int64_t step_begin_ns() const { return step_begin_ns_; }
  std::uint64_t live_bytes() const { return live_bytes_; }  // At the end of the last step.

  // `late`: it has come back from a device, after records of a later time.
  void add(GradientReading reading, bool late) {
    (late ? summary_.late_gradients : summary_.gradients).push_back(std::move(reading));
  }
  void add(Scalar scalar, bool late = false) {
    (late ? summary_.late_scalars : summary_.scalars).push_back(scalar);
  }
  void add(WeightReading reading) { summary_.weights.push_back(std::move(reading)); }
  void set_hyperparameter(OptimizerId optimizer, std::uint32_t group, std::string_view name,
                          std::string_view json);

  void log(std::string_view name, double value);
  void forget(OptimizerId optimizer) { series_.forget(optimizer); }

  // For the steps after the open one, and notes `why` if that changes anything.
  void request_detail(DetailReason reason, Observation why);
  void obey(const Command& command);  // Ignores those about tensors.

  void start(ThreadWriter& writer);
  void pause(ThreadWriter& writer);
  void resume(ThreadWriter& writer);
  void tick(ThreadWriter& writer);  // Now and then, for what cannot wait until a step ends.
  void stop(ThreadWriter& writer);
  Summary take();

  OwnTime own_time;

 private:
  std::optional<StepEnd> write(const Mark& mark);
  bool mark_in_pause(ThreadWriter& writer, const Mark& mark);
  void list_live_allocations(ThreadWriter& writer);
  void end_step(ThreadWriter& writer, const StepEnd& end);
  void pause_at(ThreadWriter& writer, std::int64_t time_ns);
  void resume_at(ThreadWriter& writer, std::int64_t time_ns);
  void change_level(std::int64_t time_ns);
  void note_memory(std::int64_t time_ns);
  void note_cost(std::int64_t time_ns);
  void note_paused_steps(std::int64_t time_ns);
  void set_detail(ThreadWriter& writer, std::optional<DetailReason> reason, std::int64_t time_ns);

  const ss_torch& torch_;
  EventLog& log_;
  Summary summary_;
  StepRule rule_;
  DetailBudget budget_;
  SlowStepWatch slow_steps_;
  PauseControl pauses_;
  SeriesTable series_;
  FinishedStep open_step_;  // What is known of it so far.
  std::int64_t step_number_ = 0;
  std::uint64_t list_again_at_spans_ = 0;
  std::int64_t step_begin_ns_ = 0;
  std::int64_t last_mark_ns_ = 0;
  std::int64_t last_written_ns_ = 0;
  std::int64_t last_end_ns_ = 0;  // These two of a step, recorded or not. 0 before the first.
  std::int64_t last_duration_ns_ = 0;
  std::int64_t cost_noted_ns_ = 0;
  std::uint32_t paused_steps_noted_ = 0;
  std::uint64_t live_bytes_ = 0;
  std::optional<DetailReason> planned_detail_;
  std::optional<DetailReason> detail_;
  std::optional<SetDetailLevel> wanted_level_;
  bool detail_began_late_ = false;
};

}  // namespace stepscope
