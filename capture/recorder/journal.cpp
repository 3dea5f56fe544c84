#include "capture/recorder/journal.h"

#include <algorithm>

#include "capture/recorder/clock.h"
#include "model/format/observation_kind.h"

namespace stepscope {
namespace {

constexpr std::int64_t kCostIntervalNs = 1'000'000'000;
constexpr std::int64_t kPausedStepsIntervalNs = 200'000'000;
constexpr std::int64_t kStepsAfterSlowOne = 3;
constexpr std::size_t kMostScalarsWaiting = std::size_t{1} << 18;
// A step that has lasted this long, and four times the last, may never end.
constexpr std::int64_t kStuckNs = 5'000'000'000;

std::string milliseconds_text(std::int64_t duration_ns) {
  const std::int64_t tenths = (duration_ns + 50'000) / 100'000;
  return std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10) + " ms";
}

}  // namespace

Journal::Journal(const ss_torch& torch, EventLog& log, DetailMode mode)
    : torch_(torch), log_(log), budget_(mode), series_(log.definitions) {}

void Journal::start(ThreadWriter& writer) {
  step_begin_ns_ = log_.begin_ns;
  planned_detail_ = budget_.plan(0);
  set_detail(writer, planned_detail_, log_.begin_ns);
}

std::optional<StepEnd> Journal::write(const Mark& mark) {
  last_written_ns_ = mark.time_ns;
  return rule_.observe(summary_.marks.emplace_back(mark));
}

bool Journal::mark(ThreadWriter& writer, MarkKind kind, std::uint32_t subject) {
  last_mark_ns_ = now_ns();
  if (log_.paused) return mark_in_pause(writer, {last_mark_ns_, kind, subject});
  open_step_.forward_passes += kind == MarkKind::ForwardBegin ? 1 : 0;
  const auto end = write({last_mark_ns_, kind, subject});
  if (end) end_step(writer, *end);
  return end.has_value();
}

bool Journal::mark_in_pause(ThreadWriter& writer, const Mark& mark) {
  if (mark.kind == MarkKind::OptimizerCreated || mark.kind == MarkKind::OptimizerDestroyed) write(mark);
  const auto end = pauses_.observe(mark);
  if (!end) return false;
  last_duration_ns_ = last_end_ns_ == 0 ? 0 : end->time_ns - last_end_ns_;
  last_end_ns_ = end->time_ns;
  // An end that shows only as an optimizer steps again lies a whole step back.
  if (pauses_.is_resume_due() && mark.kind != MarkKind::OptimizerBegin)
    resume_at(writer, std::max(end->time_ns, last_written_ns_));
  return true;
}

void Journal::end_step(ThreadWriter& writer, const StepEnd& end) {
  const bool in_hindsight = end.time_ns < last_mark_ns_;
  if (!in_hindsight) note_memory(end.time_ns);
  if (const auto busy_ns = log_.collectives.take_busy_ns(end.time_ns))
    add(Scalar{end.time_ns, ScalarKind::CollectiveNs, {}, static_cast<double>(*busy_ns)});
  if (end.replaces_inferred) step_number_ = 0;

  FinishedStep step = std::exchange(open_step_, {});
  step.number = step_number_;
  step.duration_ns = std::max<std::int64_t>(0, end.time_ns - std::exchange(step_begin_ns_, end.time_ns));
  step.detailed = log_.detailed;
  step.own_ns = own_time.take_until(last_mark_ns_);
  last_end_ns_ = end.time_ns;
  last_duration_ns_ = step.duration_ns;
  budget_.account_for(step, log_.drained_spans);
  if (const auto usual_ns = slow_steps_.observe(step)) {
    request_detail(DetailReason::SlowStep, {.time_ns = end.time_ns,
                                            .count = kStepsAfterSlowOne,
                                            .text = "a step took " + milliseconds_text(step.duration_ns) +
                                                    ", not the usual " + milliseconds_text(*usual_ns)});
  }
  ++step_number_;
  if (last_mark_ns_ - cost_noted_ns_ >= kCostIntervalNs) note_cost(last_mark_ns_);
  if (wanted_level_ && step_number_ >= wanted_level_->first_step) change_level(last_mark_ns_);

  // Detail that came on after a step's start stays on for the next, so that one step is whole.
  const std::optional<DetailReason> planned = budget_.plan(step_number_);
  if (planned || !detail_began_late_) planned_detail_ = planned;
  detail_began_late_ = in_hindsight && planned_detail_ && !step.detailed;
  if (pauses_.is_pause_due(step_number_)) return pause_at(writer, last_mark_ns_);
  set_detail(writer, planned_detail_, last_mark_ns_);
  if (planned_detail_ && log_.drained_spans >= list_again_at_spans_) list_live_allocations(writer);
}

void Journal::request_detail(DetailReason reason, Observation why) {
  if (!budget_.request(step_number_, static_cast<std::int64_t>(why.count), reason)) return;
  why.kind = ObservationKind::DetailRequested;
  log_.observations.push(std::move(why));
}

void Journal::obey(const Command& command) {
  if (const auto* pause = std::get_if<PauseRecording>(&command)) pauses_.wish(*pause);
  if (const auto* resume = std::get_if<ResumeRecording>(&command)) pauses_.wish(*resume);
  if (const auto* detail = std::get_if<RecordInFull>(&command))
    budget_.ask(detail->first_step, detail->steps);
  // Watching for NaN needs every operator.
  if (const auto* level = std::get_if<SetDetailLevel>(&command); level && !log_.settings.watch_nan)
    wanted_level_ = *level;
}

void Journal::change_level(std::int64_t time_ns) {
  const DetailMode mode =
      std::exchange(wanted_level_, std::nullopt)->all ? DetailMode::All : DetailMode::Auto;
  if (mode == budget_.mode()) return;
  budget_.set_mode(mode);
  write({time_ns, MarkKind::DetailLevel, raw(mode)});
}

void Journal::pause(ThreadWriter& writer) {
  pauses_.end();  // The script's word stands over a viewer's earlier one.
  if (!log_.paused) pause_at(writer, now_ns());
}

void Journal::resume(ThreadWriter& writer) {
  if (log_.paused) resume_at(writer, now_ns());
}

void Journal::pause_at(ThreadWriter& writer, std::int64_t time_ns) {
  set_detail(writer, std::nullopt, time_ns);
  pauses_.begin(rule_);
  write({time_ns, MarkKind::Paused});
  paused_steps_noted_ = 0;
  log_.paused = true;
}

void Journal::resume_at(ThreadWriter& writer, std::int64_t time_ns) {
  write({time_ns, MarkKind::Resumed, pauses_.steps_in_pause()});
  pauses_.end();
  log_.paused = false;
  step_begin_ns_ = time_ns;
  open_step_ = {.follows_pause = true};
  own_time.take_until(now_ns());
  // Their peaks are not the next step's.
  log_.allocations.take_use();
  log_.gpu.end_step(time_ns);
  set_detail(writer, planned_detail_, std::max(time_ns, last_mark_ns_));
}

void Journal::note_paused_steps(std::int64_t time_ns) {
  if (std::exchange(paused_steps_noted_, pauses_.steps_in_pause()) != pauses_.steps_in_pause())
    write({time_ns, MarkKind::StillPaused, paused_steps_noted_});
}

void Journal::note_memory(std::int64_t time_ns) {
  log_.gpu.end_step(time_ns);
  const MemoryUse use = log_.allocations.take_use();
  live_bytes_ = use.live_bytes;
  add(Scalar{time_ns, ScalarKind::LiveBytes, {}, static_cast<double>(use.live_bytes)});
  add(Scalar{time_ns, ScalarKind::PeakBytes, {}, static_cast<double>(use.peak_bytes)});
}

void Journal::note_cost(std::int64_t time_ns) {
  const CostTotals& totals = budget_.totals();
  if (totals.steps_ns == 0) return;
  cost_noted_ns_ = time_ns;
  add(Scalar{time_ns, ScalarKind::CostStepsNs, {}, totals.steps_ns});
  add(Scalar{time_ns, ScalarKind::CostOwnNs, {}, totals.own_ns});
  add(Scalar{time_ns, ScalarKind::CostDetailNs, {}, totals.detail_ns});
  add(Scalar{time_ns, ScalarKind::CostAskedNs, {}, totals.asked_ns});
  add(Scalar{time_ns, ScalarKind::SamplingPeriod, {}, static_cast<double>(budget_.period())});
}

void Journal::set_detail(ThreadWriter& writer, std::optional<DetailReason> reason, std::int64_t time_ns) {
  if (std::exchange(detail_, reason) == reason) return;
  const bool on = reason.has_value();
  write(
      {time_ns, on ? MarkKind::DetailOn : MarkKind::DetailOff, raw(reason.value_or(DetailReason::Unknown))});
  if (log_.detailed.exchange(on) == on) return;
  torch_.observe_operators(on);
  log_.gpu.set_detail(on);
  if (on) list_live_allocations(writer);
}

// A reader may begin amid a long stretch of detail, after paging or because the start was evicted. So the
// list is repeated, the more seldom the longer it is.
void Journal::list_live_allocations(ThreadWriter& writer) {
  constexpr std::uint64_t kLeastSpansApart = 20'000;
  constexpr std::uint64_t kSpansForEachListed = 16;
  std::uint64_t listed = 0;
  writer.write_allocation({}, AllocationKind::LiveAtDetailStart);
  for (const Allocation& allocation : log_.allocations.live()) {
    writer.write_allocation(allocation, AllocationKind::LiveAtDetailStart);
    ++listed;
  }
  log_.gpu.allocations.list_live(writer);
  list_again_at_spans_ = log_.drained_spans + std::max(kLeastSpansApart, kSpansForEachListed * listed);
}

void Journal::tick(ThreadWriter& writer) {
  const std::int64_t time_ns = now_ns();
  const bool has_no_steps =
      last_end_ns_ == 0 || time_ns - last_end_ns_ > std::max(kStuckNs, 4 * last_duration_ns_);
  if (wanted_level_ && (has_no_steps || log_.paused)) {
    change_level(time_ns);
    if (budget_.mode() == DetailMode::All) planned_detail_ = DetailReason::All;
  }
  if (has_no_steps && !log_.paused && pauses_.wants_pause()) pause_at(writer, time_ns);
  if (has_no_steps && log_.paused && pauses_.wants_resume()) resume_at(writer, time_ns);
  if (!log_.paused) {
    set_detail(writer, budget_.during_step(planned_detail_, time_ns, log_.drained_spans), time_ns);
  } else if (time_ns - last_written_ns_ >= kPausedStepsIntervalNs) {
    note_paused_steps(time_ns);
  }
}

void Journal::set_hyperparameter(OptimizerId optimizer, std::uint32_t group, std::string_view name,
                                 std::string_view json) {
  if (auto change = series_.change(optimizer, group, name, json))
    summary_.hyperparameters.push_back(std::move(*change));
}

void Journal::log(std::string_view name, double value) {
  const StringId id = log_.paused ? StringId::None : series_.logged(name);
  if (id == StringId::None) return;
  if (summary_.scalars.size() < kMostScalarsWaiting)
    return add(Scalar{now_ns(), ScalarKind::Logged, id, value});
  ++log_.dropped_others;
}

void Journal::stop(ThreadWriter& writer) {
  log_.gpu.stop();
  const std::int64_t time_ns = now_ns();
  if (log_.paused) {
    pauses_.observe({time_ns, MarkKind::Stopped});
    note_paused_steps(time_ns);
  } else {
    note_memory(time_ns);
  }
  note_cost(time_ns);
  set_detail(writer, std::nullopt, time_ns);
  write({last_mark_ns_ = now_ns(), MarkKind::Stopped});
  summary_.ended = true;
}

Summary Journal::take() {
  summary_.until_ns = now_ns();
  return std::exchange(summary_, {});
}

}  // namespace stepscope
