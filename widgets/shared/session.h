// What every view of one window shares: the latest snapshot, the selection, and the live state.
// Views read and change it and never talk to each other. GUI thread only.
#pragma once

#include <QObject>
#include <QString>

#include <optional>
#include <vector>

#include "model/format/commands.h"
#include "model/store/snapshot.h"

namespace stepscope {

class DetailFeed;
struct Diagnosis;
struct Finding;

struct Selection {
  StreamId process{};
  std::optional<std::int64_t> step;
  ModuleId module{};
  ParameterId parameter{};
  OptimizerId optimizer{};
  std::optional<std::uint32_t> group;
  TensorId tensor{};
  std::optional<std::uint32_t> version;  // Of the tensor, within the step.
  SpanRef span;
  std::optional<TimeRange> range;
  std::optional<std::int64_t> moment_ns;
  std::optional<BindingKey> values;  // Which of the parameter's tensors, if one was asked for by name.
  bool operator==(const Selection&) const = default;
};

class Session : public QObject {
  Q_OBJECT

 public:
  explicit Session(QObject* parent = nullptr);

  const SnapshotPtr& snapshot() const { return snapshot_; }  // Never null.
  // Without the detail that was paged in for the views, so it stays the same while they move.
  const SnapshotPtr& snapshot_as_read() const { return as_read_; }
  // While paused, the newest is kept aside until the pause ends. Selections in processes that the
  // snapshot lacks are forgotten.
  void set_snapshot(SnapshotPtr snapshot);

  // The process that the panels show: the selected one, or else the first. Null while there is none.
  std::shared_ptr<const Process> process() const;
  // Those that the timeline lays out and whose detail is wanted, in the snapshot's order: all of a few, and
  // of many the ones that the panels showed last.
  const std::vector<StreamId>& processes_in_view() const { return in_view_; }
  // The selected step, or else the latest.
  std::optional<std::int64_t> current_step() const;

  const Selection& selection() const { return selection_; }
  // Each fills in what follows from its subject (a span's step, module and parameter; a parameter's module,
  // optimizer group and, with a step, its AccumulateGrad), and adds to the back and forward history.
  // The selected step, range and moment stay when a module, parameter, optimizer or tensor is chosen, and
  // those stay when a step or a moment is. A range keeps a module. A moment stays until its step is left.
  void select_process(StreamId stream);
  void select_step(std::int64_t step);
  void select_step_of(StreamId stream, std::int64_t step, std::optional<TimeRange> range = std::nullopt);
  void select_module(ModuleId module);
  void select_parameter(ParameterId parameter, std::optional<std::int64_t> step = std::nullopt);
  void select_optimizer(OptimizerId optimizer, std::optional<std::uint32_t> group = std::nullopt);
  void select_tensor(TensorId tensor, ParameterId parameter = ParameterId::None);
  // The span, if any, says which use of the tensor is meant.
  void select_tensor_in(std::int64_t step, TensorId tensor, const SpanRef& span = {},
                        ParameterId parameter = ParameterId::None,
                        std::optional<std::uint32_t> version = std::nullopt);
  void select_span(StreamId stream, const SpanRef& span);
  void select_range(TimeRange range);
  void select_moment(std::int64_t time_ns);     // And its step.
  void select_finding(const Finding& finding);  // Its process, step, module, first parameter and span.
  // Selects the tensor and brings up the Tensor view on it.
  void show_values(const BindingKey& tensor, std::optional<std::int64_t> step = std::nullopt);
  void clear_selection();
  bool can_go_back() const;
  bool can_go_forward() const;
  void go_back();
  void go_forward();

  // Asks the timeline to bring the selected span, range or step into view. Ends following.
  void reveal_selection();

  // What the timeline shows; none until it has shown something.
  const std::optional<TimeRange>& visible_range() const { return visible_range_; }
  void set_visible_range(std::optional<TimeRange> range);

  // Of a recent snapshot; null until the first has been diagnosed.
  const std::shared_ptr<const Diagnosis>& diagnosis() const { return diagnosis_; }
  void set_diagnosis(std::shared_ptr<const Diagnosis> diagnosis);

  void send(StreamId process, const Command& command);  // To a running job; otherwise it has no effect.

  bool live() const { return live_; }
  void set_live(bool live);
  bool following() const { return following_; }  // The timeline keeps to the newest data.
  void set_following(bool following);
  bool paused() const { return paused_; }  // The views stand still; recording goes on.
  void set_paused(bool paused);

  const QString& search_text() const { return search_text_; }
  void set_search_text(const QString& text);

 Q_SIGNALS:
  void snapshot_changed();
  void selection_changed();
  void processes_in_view_changed();  // Before either of those two.
  void reveal_requested();
  void visible_range_changed();
  void live_state_changed();  // live, following or paused
  void search_text_changed();
  void diagnosis_changed();
  void view_requested(const QString& title);
  void command_sent(stepscope::StreamId process, const stepscope::Command& command);

 private:
  Selection fresh_selection() const;
  Selection subject_alone() const;
  void select(const Selection& selection);
  void travel(std::vector<Selection>& from, std::vector<Selection>& to);
  void show_snapshot(SnapshotPtr snapshot);
  void update_processes_in_view();
  void show_paged_in();
  void page_in_now(StreamId stream, TimeRange range);

  SnapshotPtr snapshot_;
  SnapshotPtr as_read_;
  DetailFeed* detail_ = nullptr;
  SnapshotPtr held_back_;
  std::shared_ptr<const Diagnosis> diagnosis_;
  Selection selection_;
  std::vector<Selection> back_;
  std::vector<Selection> forward_;
  std::vector<StreamId> shown_last_;  // The latest first.
  std::vector<StreamId> in_view_;
  std::optional<TimeRange> visible_range_;
  QString search_text_;
  bool live_ = false;
  bool following_ = true;
  bool paused_ = false;
};

}  // namespace stepscope
