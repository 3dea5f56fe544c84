#include "app/viewer/recording_menu.h"

#include <QActionGroup>

#include <utility>

#include "model/analysis/recording_facts.h"
#include "model/format/detail_reason.h"
#include "widgets/shared/recording_commands.h"

namespace stepscope {

RecordingMenu::RecordingMenu(Session& session, QWidget* parent)
    : QMenu("&Record", parent), session_(session) {
  in_full_ = addAction(QString("Record the &Next %1 Steps in Full").arg(kStepsInFull),
                       QKeySequence("Ctrl+Shift+R"), this, [this] { record_in_full(session_, *run_); });
  addSeparator();
  automatic_ = add_level("Detail: &Auto", QKeySequence("Ctrl+Shift+A"), DetailMode::Auto);
  all_ = add_level("Detail: A&ll Steps", QKeySequence("Ctrl+Shift+D"), DetailMode::All);
  auto* levels = new QActionGroup(this);
  for (QAction* level : {automatic_, all_}) levels->addAction(level);
  addSeparator();
  pause_ = addAction(QString(), QKeySequence("Ctrl+Shift+P"), this, [this] {
    const Process* process = running_process();
    if (process && is_recording_paused(*process)) return resume_recording(session_, *run_);
    pause_recording(session_, *run_);
  });
  connect(&session, &Session::live_state_changed, this, &RecordingMenu::show_state);
  connect(&session, &Session::selection_changed, this, &RecordingMenu::show_state);
  connect(&session, &Session::command_sent, this,
          [this](StreamId /*process*/, const Command& command) { announce(command); });
  show_state();
}

QAction* RecordingMenu::add_level(const QString& text, const QKeySequence& shortcut, DetailMode level) {
  QAction* action = addAction(text, shortcut, this, [this, level] {
    set_detail_level(session_, *run_, level);
    show_state();
  });
  action->setCheckable(true);
  return action;
}

void RecordingMenu::set_run(SnapshotPtr newest) {
  run_ = std::move(newest);
  show_state();
}

const Process* RecordingMenu::running_process() const {
  if (!run_ || !session_.live()) return nullptr;
  const auto shown = session_.process();
  if (const Process* same = shown ? run_->find(shown->stream) : nullptr; same && !same->ended) return same;
  for (const auto& process : run_->processes) {
    if (!process->ended) return process.get();
  }
  return nullptr;
}

void RecordingMenu::announce(const Command& command) {
  const Process* process = running_process();
  if (process == nullptr) return;
  if (std::holds_alternative<RecordInFull>(command)) {
    unexamined_step_ = std::ssize(process->history.steps);
    steps_in_full_ = 0;
    Q_EMIT message(QStringLiteral("Asked for %1 steps in full…").arg(kStepsInFull));
  } else if (const auto* level = std::get_if<SetDetailLevel>(&command)) {
    awaited_level_ = level->all ? DetailMode::All : DetailMode::Auto;
    Q_EMIT message(QStringLiteral("The level of detail changes when a step ends…"));
  } else if (std::holds_alternative<PauseRecording>(command)) {
    awaited_pause_ = true;
    Q_EMIT message(QStringLiteral("Recording pauses when a step ends…"));
  } else if (std::holds_alternative<ResumeRecording>(command)) {
    awaited_pause_ = false;
    Q_EMIT message(QStringLiteral("Recording resumes when a step ends…"));
  }
}

void RecordingMenu::tell_of_steps_in_full(const Process& process) {
  const auto& steps = process.history.steps;
  for (; unexamined_step_ && *unexamined_step_ < std::ssize(steps); ++*unexamined_step_) {
    const std::int64_t step = *unexamined_step_;
    if (steps[step].reason != DetailReason::Viewer || ++steps_in_full_ < kStepsInFull) continue;
    unexamined_step_.reset();
    Q_EMIT message(QString("Recorded %1 steps in full, up to step %2.").arg(kStepsInFull).arg(step));
    return;
  }
}

void RecordingMenu::show_state() {
  const Process* process = running_process();
  const bool paused = process && is_recording_paused(*process);
  pause_->setText(paused ? "&Resume Recording" : "&Pause Recording");
  pause_->setEnabled(process != nullptr);
  in_full_->setEnabled(process && !paused);
  // Watching for NaN needs every operator.
  for (QAction* level : {automatic_, all_}) level->setEnabled(process && !process->info.watch_nan);
  if (process == nullptr) {
    awaited_pause_.reset();
    awaited_level_.reset();
    unexamined_step_.reset();
    return;
  }
  const DetailMode level = detail_level(*process);
  (level == DetailMode::All ? all_ : automatic_)->setChecked(true);
  if (awaited_level_ == level) {
    awaited_level_.reset();
    Q_EMIT message(level == DetailMode::All ? "Every step is detailed now." : "Steps are sampled now.");
  }
  if (awaited_pause_ == paused) {
    awaited_pause_.reset();
    Q_EMIT message(paused ? "Recording is paused. Training goes on." : "Recording again.");
  }
  tell_of_steps_in_full(*process);
}

}  // namespace stepscope
