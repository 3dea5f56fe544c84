#include "widgets/shared/session.h"

#include <algorithm>
#include <utility>

#include "model/analysis/findings/finding.h"
#include "model/analysis/gpu/device_work.h"
#include "model/analysis/span_queries.h"
#include "model/store/paging.h"
#include "widgets/shared/detail_feed.h"

namespace stepscope {
namespace {

constexpr std::size_t kHistoryLimit = 200;
constexpr std::size_t kFewProcesses = 8;
constexpr std::size_t kInViewOfMany = 4;

void fill_optimizer_group(const Process& process, Selection& selection) {
  for (const auto& [id, optimizer] : process.catalog.structure->optimizers) {
    for (std::uint32_t group = 0; group < optimizer.groups.size(); ++group) {
      const auto& members = optimizer.groups[group];
      if (std::ranges::find(members, selection.parameter) == members.end()) continue;
      selection.optimizer = id;
      selection.group = group;
      return;
    }
  }
}

void fill_parameter(const Process& process, ParameterId parameter, Selection& selection) {
  if (parameter == ParameterId::None) return;
  selection.parameter = parameter;
  const ParameterDefinition* definition = process.catalog.parameter(parameter);
  if (definition && !definition->attributes.empty()) selection.module = definition->attributes.front().module;
  fill_optimizer_group(process, selection);
}

TimeRange instant_of(const SpanRef& span) { return {span.begin_ns, span.begin_ns}; }

void move_to_step(std::optional<std::int64_t> step, Selection& selection) {
  if (std::exchange(selection.step, step) != step) selection.moment_ns.reset();
  selection.range.reset();
}

}  // namespace

Session::Session(QObject* parent)
    : QObject(parent),
      snapshot_(std::make_shared<Snapshot>()),
      as_read_(snapshot_),
      detail_(new DetailFeed(*this, [this] { show_paged_in(); })) {}

void Session::set_snapshot(SnapshotPtr snapshot) {
  if (!snapshot) snapshot = std::make_shared<Snapshot>();
  if (paused_) {
    held_back_ = std::move(snapshot);
  } else {
    show_snapshot(std::move(snapshot));
  }
}

void Session::show_snapshot(SnapshotPtr snapshot) {
  if (snapshot == as_read_) return;
  snapshot_ = as_read_ = std::move(snapshot);
  const auto is_stale = [this](const Selection& selection) {
    return selection.process == StreamId::None ? snapshot_->processes.empty()
                                               : snapshot_->find(selection.process) == nullptr;
  };
  std::erase_if(back_, is_stale);
  std::erase_if(forward_, is_stale);
  const bool lost_selection = selection_ != Selection{} && is_stale(selection_);
  if (lost_selection) {
    selection_ = {};
    back_.clear();
  }
  update_processes_in_view();
  snapshot_ = detail_->shown();
  Q_EMIT snapshot_changed();
  if (lost_selection) Q_EMIT selection_changed();
}

void Session::show_paged_in() {
  const SnapshotPtr before = std::exchange(snapshot_, detail_->shown());
  if (snapshot_ != before) Q_EMIT snapshot_changed();
}

// A selection is filled in from its span, so it waits for the page or two that it takes.
void Session::page_in_now(StreamId stream, TimeRange range) {
  const Process* shown = snapshot_->find(stream);
  if (!shown || !is_paged_out(*shown, range)) return;
  detail_->read_now(*shown, range);
  show_paged_in();
}

void Session::update_processes_in_view() {
  const auto shown = process();
  std::erase_if(shown_last_,
                [&](StreamId stream) { return !snapshot_->find(stream) || stream == shown->stream; });
  // Until one is chosen, the first process changes as the ranks of a job start.
  const bool is_chosen = selection_.process != StreamId::None;
  if (shown && !is_chosen) shown_last_.clear();
  if (shown) shown_last_.insert(shown_last_.begin(), shown->stream);
  if (shown_last_.size() > kInViewOfMany) shown_last_.pop_back();

  std::vector<StreamId> in_view;
  bool lacks_company = shown_last_.size() == 1;  // What a rank does is told by comparing it with another.
  for (const auto& each : snapshot_->processes) {
    if (snapshot_->processes.size() <= kFewProcesses || std::ranges::count(shown_last_, each->stream) > 0 ||
        std::exchange(lacks_company, false))
      in_view.push_back(each->stream);
  }
  if (std::exchange(in_view_, in_view) != in_view) Q_EMIT processes_in_view_changed();
}

std::shared_ptr<const Process> Session::process() const {
  const auto& processes = snapshot_->processes;
  for (const auto& process : processes) {
    if (process->stream == selection_.process) return process;
  }
  return processes.empty() ? nullptr : processes.front();
}

std::optional<std::int64_t> Session::current_step() const {
  if (selection_.step) return selection_.step;
  const auto shown = process();
  if (!shown || shown->history.steps.empty()) return std::nullopt;
  return static_cast<std::int64_t>(shown->history.steps.size()) - 1;
}

Selection Session::fresh_selection() const {
  const auto shown = process();
  return {.process = shown ? shown->stream : StreamId::None,
          .step = selection_.step,
          .range = selection_.range,
          .moment_ns = selection_.moment_ns};
}

// What is selected, without when. What a span brought with it goes with it.
Selection Session::subject_alone() const {
  Selection subject = selection_;
  if (subject.span && subject.parameter == ParameterId::None) subject = {.tensor = subject.tensor};
  subject.process = fresh_selection().process;
  subject.step.reset();
  subject.version.reset();
  subject.span = {};
  subject.range.reset();
  subject.moment_ns.reset();
  return subject;
}

void Session::select(const Selection& selection) {
  if (selection == selection_) return;
  if (selection.span) page_in_now(selection.process, instant_of(selection.span));
  if (back_.size() == kHistoryLimit) back_.erase(back_.begin());
  back_.push_back(std::exchange(selection_, selection));
  forward_.clear();
  update_processes_in_view();
  Q_EMIT selection_changed();
}

void Session::select_process(StreamId stream) {
  const Process* chosen = snapshot_->find(stream);
  if (!chosen || stream == selection_.process) return;
  Selection next{.process = stream};
  if (selection_.step && std::cmp_less(*selection_.step, chosen->history.steps.size())) {
    next.step = selection_.step;
  }
  select(next);
}

void Session::select_step(std::int64_t step) {
  const auto shown = process();
  if (!shown || step < 0 || std::cmp_greater_equal(step, shown->history.steps.size())) return;
  Selection next = subject_alone();
  next.step = step;
  select(next);
}

void Session::select_step_of(StreamId stream, std::int64_t step, std::optional<TimeRange> range) {
  const Process* chosen = snapshot_->find(stream);
  if (!chosen) return;
  // IDs of modules and the like hold within one process.
  Selection next = chosen == process().get() && !range ? subject_alone() : Selection{.process = stream};
  if (step >= 0 && std::cmp_less(step, chosen->history.steps.size())) next.step = step;
  next.range = range;
  select(next);
}

void Session::select_finding(const Finding& finding) {
  const Process* found = snapshot_->find(finding.process);
  if (!found) return;
  Selection next{.process = finding.process, .span = finding.span};
  if (finding.step && std::cmp_less(*finding.step, found->history.steps.size())) next.step = finding.step;
  if (!finding.parameters.empty()) fill_parameter(*found, finding.parameters.front(), next);
  if (finding.module != ModuleId::None) next.module = finding.module;
  select(next);
}

void Session::show_values(const BindingKey& tensor, std::optional<std::int64_t> step) {
  const auto shown = process();
  if (!shown) return;
  Selection next = fresh_selection();
  if (step && *step >= 0 && std::cmp_less(*step, shown->history.steps.size())) move_to_step(step, next);
  fill_parameter(*shown, tensor.parameter, next);
  next.values = tensor;
  select(next);
  Q_EMIT view_requested(QStringLiteral("Tensor"));
}

void Session::set_diagnosis(std::shared_ptr<const Diagnosis> diagnosis) {
  diagnosis_ = std::move(diagnosis);
  Q_EMIT diagnosis_changed();
}

void Session::send(StreamId process, const Command& command) { Q_EMIT command_sent(process, command); }

void Session::select_moment(std::int64_t time_ns) {
  const auto shown = process();
  if (!shown) return;
  Selection next = subject_alone();
  next.step = shown->history.step_at(time_ns);
  next.moment_ns = time_ns;
  select(next);
}

void Session::select_module(ModuleId module) {
  Selection next = fresh_selection();
  next.module = module;
  select(next);
}

void Session::select_parameter(ParameterId parameter, std::optional<std::int64_t> step) {
  auto shown = process();
  if (!shown) return;
  if (step && *step >= 0 && std::cmp_less(*step, shown->history.steps.size()) &&
      shown->history.steps[*step].detail != StepDetail::Light) {
    page_in_now(shown->stream, shown->history.steps[*step].time);
    shown = process();
  }
  Selection next = fresh_selection();
  fill_parameter(*shown, parameter, next);
  if (step) {
    move_to_step(step, next);
    if (const auto accumulation = accumulation_of(*shown, parameter, *step)) {
      next.span = accumulation->span.ref();
    }
  }
  select(next);
}

void Session::select_optimizer(OptimizerId optimizer, std::optional<std::uint32_t> group) {
  Selection next = fresh_selection();
  next.optimizer = optimizer;
  next.group = group;
  select(next);
}

void Session::select_tensor(TensorId tensor, ParameterId parameter) {
  const auto shown = process();
  if (!shown) return;
  Selection next = fresh_selection();
  next.tensor = tensor;
  fill_parameter(*shown, parameter, next);
  select(next);
}

void Session::select_tensor_in(std::int64_t step, TensorId tensor, const SpanRef& span, ParameterId parameter,
                               std::optional<std::uint32_t> version) {
  const auto shown = process();
  if (!shown || step < 0 || std::cmp_greater_equal(step, shown->history.steps.size())) return;
  Selection next = fresh_selection();
  move_to_step(step, next);
  next.tensor = tensor;
  next.version = version;
  if (span && shown->find_span(span)) next.span = span;
  fill_parameter(*shown, parameter, next);
  select(next);
}

void Session::select_span(StreamId stream, const SpanRef& span) {
  if (span) page_in_now(stream, instant_of(span));
  const Process* owner = snapshot_->find(stream);
  const auto found = owner ? owner->find_span(span) : std::nullopt;
  if (!found) return;
  const bool is_work = track_of(found->span.kind) == Track::Device;  // Its step is that of its launch.
  const std::int64_t launched_ns = is_work ? launch_time_ns(*found) : span.begin_ns;
  Selection next{.process = stream, .step = owner->history.step_at(launched_ns), .span = span};
  if (stream == selection_.process && next.step == selection_.step) next.moment_ns = selection_.moment_ns;
  fill_parameter(*owner, found->span.parameter, next);
  if (found->span.module != ModuleId::None) next.module = found->span.module;
  select(next);
}

void Session::select_range(TimeRange range) {
  const Selection subject = subject_alone();
  select({.process = subject.process, .module = subject.module, .range = range});
}

void Session::clear_selection() { select({.process = selection_.process}); }

bool Session::can_go_back() const { return !back_.empty(); }
bool Session::can_go_forward() const { return !forward_.empty(); }
void Session::go_back() { travel(back_, forward_); }
void Session::go_forward() { travel(forward_, back_); }

void Session::travel(std::vector<Selection>& from, std::vector<Selection>& to) {
  if (from.empty()) return;
  to.push_back(std::exchange(selection_, from.back()));
  from.pop_back();
  if (selection_.span) page_in_now(selection_.process, instant_of(selection_.span));
  update_processes_in_view();
  Q_EMIT selection_changed();
  if (selection_.span || selection_.range || selection_.step) reveal_selection();
}

void Session::reveal_selection() {
  set_following(false);
  Q_EMIT reveal_requested();
}

void Session::set_visible_range(std::optional<TimeRange> range) {
  if (std::exchange(visible_range_, range) != range) Q_EMIT visible_range_changed();
}

void Session::set_live(bool live) {
  if (std::exchange(live_, live) != live) Q_EMIT live_state_changed();
}

void Session::set_following(bool following) {
  if (std::exchange(following_, following) != following) Q_EMIT live_state_changed();
}

void Session::set_paused(bool paused) {
  if (std::exchange(paused_, paused) == paused) return;
  if (!paused && held_back_) show_snapshot(std::exchange(held_back_, nullptr));
  Q_EMIT live_state_changed();
}

void Session::set_search_text(const QString& text) {
  if (std::exchange(search_text_, text) != text) Q_EMIT search_text_changed();
}

}  // namespace stepscope
