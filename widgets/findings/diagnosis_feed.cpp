#include "widgets/findings/diagnosis_feed.h"

#include <algorithm>
#include <chrono>

#include "model/analysis/findings/diagnose.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kShortestRest{500};

Diagnosis diagnose_or_explain(const Snapshot& snapshot, const std::stop_token& stop) {
  try {
    return diagnose(snapshot, stop);
  } catch (const std::exception& error) {
    return {
        .unchecked = {{.kind = "everything", .reason = std::string("the checks failed: ") + error.what()}}};
  }
}

}  // namespace

DiagnosisFeed::DiagnosisFeed(Session& session) : session_(session) {
  rest_.setSingleShot(true);
  connect(&rest_, &QTimer::timeout, this, &DiagnosisFeed::on_snapshot_changed);
  connect(&session, &Session::snapshot_changed, this, &DiagnosisFeed::on_snapshot_changed);
  on_snapshot_changed();
}

void DiagnosisFeed::on_snapshot_changed() {
  const auto is_gone = [&](const auto& process) { return !session_.snapshot()->find(process->stream); };
  if (asked_ && std::ranges::any_of(asked_->processes, is_gone)) {
    asked_.reset();
    job_.cancel();
    rest_.stop();
    session_.set_diagnosis(nullptr);
  }
  if (!asked_ || session_.snapshot()->complete || (!job_.busy() && !rest_.isActive())) catch_up();
}

void DiagnosisFeed::catch_up() {
  const SnapshotPtr snapshot = session_.snapshot_as_read();
  if (snapshot == asked_ || snapshot->processes.empty()) return;
  asked_ = snapshot;
  job_.start([snapshot](const std::stop_token& stop) { return diagnose_or_explain(*snapshot, stop); },
             [this, began = std::chrono::steady_clock::now()](Diagnosis diagnosis) {
               rest_.start(std::max(kShortestRest, rest_after_work(began)));
               if (session_.diagnosis() && *session_.diagnosis() == diagnosis) return;
               session_.set_diagnosis(std::make_shared<const Diagnosis>(std::move(diagnosis)));
             });
}

}  // namespace stepscope
