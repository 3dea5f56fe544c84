// Keeps a view up to date: works out its contents off the GUI thread, at once for a new selection, a few
// times a second for new data, and not at all while the view is hidden.
#pragma once

#include <QObject>
#include <QTimer>

#include <functional>
#include <optional>
#include <stop_token>

#include "widgets/shared/background_job.h"
#include "widgets/tables/table.h"

class QWidget;

namespace stepscope {

class MemoryFeed;

class Refresher final : public QObject {
 public:
  using Show = std::function<void()>;  // Runs on the GUI thread.
  using Prepare = std::function<Show(const ViewState&, const std::stop_token&)>;
  using Same = std::function<bool(const ViewState& before, const ViewState& now)>;

  Refresher(Session& session, QWidget& view, Prepare prepare);

  // For a view that knows when new data leaves its contents as they are.
  void skip_when(Same same) { same_ = std::move(same); }
  void follow_memory();  // Fills in ViewState::memory.
  // For a view with choices of its own, which calls refresh() when they change.
  void amend_with(std::function<void(ViewState&)> amend) { amend_ = std::move(amend); }
  void refresh();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void refresh_when_rested();

  Session& session_;
  QWidget& view_;
  Prepare prepare_;
  Same same_ = std::equal_to{};
  const MemoryFeed* memory_ = nullptr;
  std::function<void(ViewState&)> amend_;
  std::optional<ViewState> asked_;
  bool working_ = false;
  QTimer rest_;
  BackgroundJob job_;
};

}  // namespace stepscope
