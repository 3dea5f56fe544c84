// The menu that changes how a live run is recorded. It shows what the run reports, not what was asked of it.
#pragma once

#include <QMenu>

#include <cstdint>
#include <optional>

#include "widgets/shared/session.h"

namespace stepscope {

class RecordingMenu final : public QMenu {
  Q_OBJECT

 public:
  RecordingMenu(Session& session, QWidget* parent);

  void set_run(SnapshotPtr newest);  // Also while the views are held still. Null for none.

 Q_SIGNALS:
  void message(const QString& text);

 private:
  QAction* add_level(const QString& text, const QKeySequence& shortcut, DetailMode level);
  const Process* running_process() const;  // The one shown, or else any.
  void show_state();
  void announce(const Command& command);
  void tell_of_steps_in_full(const Process& process);

  Session& session_;
  SnapshotPtr run_;
  QAction* in_full_ = nullptr;
  QAction* automatic_ = nullptr;
  QAction* all_ = nullptr;
  QAction* pause_ = nullptr;

  // What has been asked for and not yet seen.
  std::optional<bool> awaited_pause_;
  std::optional<DetailMode> awaited_level_;
  std::optional<std::int64_t> unexamined_step_;
  std::int64_t steps_in_full_ = 0;
};

}  // namespace stepscope
