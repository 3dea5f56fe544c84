#include "widgets/timeline/annotations.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "model/analysis/gpu/attribution.h"
#include "model/analysis/span_queries.h"
#include "widgets/shared/clock_shift.h"

namespace stepscope {
namespace {

void add_hit(std::vector<TimeRange>& hits, const Span& span, std::int64_t pixel_ns) {
  if (!hits.empty() && span.begin_ns - hits.back().end_ns < pixel_ns) {
    hits.back().end_ns = std::max(hits.back().end_ns, span.end_ns);
  } else {
    hits.push_back({span.begin_ns, span.end_ns});
  }
}

bool uses(const SpanView& view, TensorId tensor) {
  const auto is_it = [&](const TensorUse& use) { return use.tensor == tensor; };
  return std::ranges::any_of(view.inputs, is_it) || std::ranges::any_of(view.outputs, is_it);
}

std::vector<Span> other_ends(const Process& process, const SpanRef& ref) {
  const auto origin = process.find_span(ref);
  std::vector<Span> ends;
  if (!origin) return ends;
  if (const auto forward = process.find_span(origin->span.forward)) {
    ends.push_back(forward->span);
  } else if (origin->span.kind == SpanKind::Operator) {
    for (const SpanView& node : backward_nodes_of(process, origin->span)) ends.push_back(node.span);
  }
  return ends;
}

std::vector<LaunchLink> launches_of(const Process& process, const SpanRef& ref, const std::stop_token& stop) {
  constexpr std::size_t kMostLaunches = 40;
  const auto origin = process.find_span(ref);
  std::vector<LaunchLink> links;
  if (!origin) return links;
  const bool on_device = origin->launch != nullptr && origin->span.kind != SpanKind::RuntimeCall;
  const LaunchedWork launched =
      on_device ? LaunchedWork{{*origin}, 1} : work_launched_by(process, origin->span, kMostLaunches, stop);
  if (launched.count > kMostLaunches) return links;  // Some of them would seem to be all.
  for (const SpanView& work : launched.first) {
    if (const auto launcher = process.find_span(work.launch->call ? work.launch->call : work.launch->op))
      links.push_back({launcher->span, work.span});
  }
  return links;
}

}  // namespace

Annotations::Annotations(const Session& session, std::function<void()> on_change)
    : session_(session), on_change_(std::move(on_change)) {}

Annotations::HitMap Annotations::find_hits(const Snapshot& snapshot, const Process* shown,
                                           const Question& question, const TimeAxis& axis,
                                           std::stop_token stop) {
  HitMap found;
  const std::int64_t pixel_ns = axis.ns_in(1);
  for (const auto& process : snapshot.processes) {
    const bool has_selection = process->stream == question.stream;
    if (question.search.empty() && !has_selection) continue;
    const SpanMatcher matcher(process->catalog, question.search);
    const auto is_selected = [&](const SpanView& view) {
      return question.tensor != TensorId::None
                 ? uses(view, question.tensor)
                 : process->catalog.module_contains(question.module, view.span.module);
    };
    const TimeRange time = on_clock_of(snapshot, *process, shown, axis.view);
    for (const auto& [key, lane] : process->lanes) {
      LaneHits& hits = found[{process->stream, key}];
      const auto straddling = lane.span_at(time.begin_ns);
      lane.for_each({straddling ? straddling->span.begin_ns : time.begin_ns, time.end_ns + 1},
                    [&](const SpanView& view) {
                      const Span& span = view.span;
                      if (!question.search.empty() && matcher.matches(span.kind, span.name, span.module))
                        add_hit(hits.searched, span, pixel_ns);
                      if (has_selection && is_selected(view)) add_hit(hits.selected, span, pixel_ns);
                      return !stop.stop_requested();
                    });
    }
  }
  return found;
}

void Annotations::update(const TimeAxis& axis) {
  update_hits(axis);
  update_links();
  snapshot_ = session_.snapshot();
}

void Annotations::update_hits(const TimeAxis& axis) {
  const Selection& selection = session_.selection();
  Question question{session_.search_text().toStdString()};
  // A selected span speaks for itself; its module is selected only for the sake of other views.
  if (!selection.span && (selection.module != ModuleId::None || selection.tensor != TensorId::None)) {
    question = {question.search, selection.process, selection.module, selection.tensor};
  }
  const bool new_question = std::exchange(question_, question) != question;
  const bool much_closer = axis.view.duration_ns() < view_.duration_ns() / 2;
  if (!new_question && view_ == axis.view && snapshot_ == session_.snapshot()) return;
  if (new_question || much_closer) {
    hit_job_.cancel();
    hits_.clear();
  }
  view_ = axis.view;
  if (question == Question{}) return;
  hit_job_.refresh(
      [snapshot = session_.snapshot(), shown = session_.process(), question, axis](std::stop_token stop) {
        return find_hits(*snapshot, shown.get(), question, axis, stop);
      },
      [this](HitMap found) {
        hits_ = std::move(found);
        on_change_();
      });
}

void Annotations::update_links() {
  const std::pair origin(session_.selection().process, session_.selection().span);
  const auto process = session_.process();
  const Process* before = process && snapshot_ ? snapshot_->find(process->stream) : nullptr;
  const bool may_have_new_work =
      before != nullptr && has_device_work(*process) && before->totals.spans != process->totals.spans;
  if (std::exchange(link_origin_, origin) != origin) {
    link_job_.cancel();
    linked_.clear();
    launches_.clear();
  } else if (!may_have_new_work &&
             (!linked_.empty() || !launches_.empty() || snapshot_ == session_.snapshot())) {
    return;
  }
  if (!process || !origin.second) return;
  link_job_.refresh(
      [process, ref = origin.second](std::stop_token stop) {
        return std::pair(other_ends(*process, ref), launches_of(*process, ref, stop));
      },
      [this](std::pair<std::vector<Span>, std::vector<LaunchLink>> found) {
        std::tie(linked_, launches_) = std::move(found);
        if (!linked_.empty() || !launches_.empty()) on_change_();
      });
}

const LaneHits* Annotations::hits(StreamId stream, const LaneKey& lane) const {
  const auto found = hits_.find({stream, lane});
  return found == hits_.end() ? nullptr : &found->second;
}

}  // namespace stepscope
