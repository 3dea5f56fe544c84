#include "widgets/tables/refresher.h"

#include <QEvent>
#include <QWidget>

#include <algorithm>
#include <chrono>

namespace stepscope {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

constexpr milliseconds kShortestRest{150};
constexpr int kRestPerWork = 4;  // The training run shares these processors.

}  // namespace

Refresher::Refresher(Session& session, QWidget& view, Prepare prepare)
    : session_(session), view_(view), prepare_(std::move(prepare)) {
  rest_.setSingleShot(true);
  view.installEventFilter(this);
  connect(&rest_, &QTimer::timeout, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::snapshot_changed, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::live_state_changed, this, &Refresher::refresh_when_rested);
  connect(&session, &Session::selection_changed, this, &Refresher::refresh);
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
  const ViewState state = ViewState::of(session_);
  if (asked_ && same_(*asked_, state)) return;
  asked_ = state;
  working_ = true;
  job_.start([prepare = prepare_, state](const std::stop_token& stop) { return prepare(state, stop); },
             [this, began = steady_clock::now()](const Show& show) {
               show();
               working_ = false;
               const auto took = std::chrono::duration_cast<milliseconds>(steady_clock::now() - began);
               rest_.start(std::max(kShortestRest, took * kRestPerWork));
             });
}

}  // namespace stepscope
