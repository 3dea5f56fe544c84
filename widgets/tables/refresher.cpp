#include "widgets/tables/refresher.h"

#include <QEvent>
#include <QWidget>

#include <chrono>

#include "widgets/shared/memory_feed.h"

namespace stepscope {

Refresher::Refresher(Session& session, QWidget& view, Prepare prepare)
    : session_(session), view_(view), prepare_(std::move(prepare)) {
  rest_.setSingleShot(true);
  view.installEventFilter(this);
  connect(&rest_, &QTimer::timeout, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::snapshot_changed, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::live_state_changed, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::selection_changed, this, &Refresher::refresh);
}

void Refresher::follow_memory() {
  memory_ = &MemoryFeed::of(session_);
  connect(memory_, &MemoryFeed::changed, this,
          [this] { session_.live() ? refresh_when_rested() : refresh(); });
}

bool Refresher::eventFilter(QObject* /*watched*/, QEvent* event) {
  if (event->type() == QEvent::Show) refresh();
  return false;
}

void Refresher::refresh_when_rested() {
  const bool other_run = asked_ && asked_->process && !session_.snapshot()->find(asked_->process->stream);
  if (other_run || (!working_ && !rest_.isActive())) refresh();
}

void Refresher::refresh() {
  if (!view_.isVisible()) {
    asked_.reset();  // It would keep a closed capture in memory.
    return;
  }
  ViewState state = ViewState::of(session_);
  if (memory_) state.memory = memory_->shown();
  if (amend_) amend_(state);
  if (asked_ && same_(*asked_, state)) return;
  asked_ = state;
  working_ = true;
  job_.start([prepare = prepare_, state](const std::stop_token& stop) { return prepare(state, stop); },
             [this, began = std::chrono::steady_clock::now()](const Show& show) {
               show();
               working_ = false;
               rest_.start(rest_after_work(began));
             });
}

}  // namespace stepscope
