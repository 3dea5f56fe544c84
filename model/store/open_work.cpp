#include "model/store/open_work.h"

#include <algorithm>
#include <span>
#include <utility>

namespace stepscope {

std::vector<SpanView> OpenWork::spans() const {
  std::vector<SpanView> views;
  for (const auto& [key, lane] : lanes) {
    lane.for_each(kAllTime, [&](const SpanView& view) {
      views.push_back(view);
      return true;
    });
  }
  std::ranges::stable_sort(
      views, {}, [](const SpanView& view) { return std::pair(view.span.thread, view.span.begin_ns); });
  return views;
}

std::optional<SpanView> OpenWork::find(const SpanRef& ref) const {
  for (auto at = lanes.lower_bound({ref.thread}); at != lanes.end() && at->first.thread == ref.thread; ++at) {
    const std::optional<SpanView> view = at->second.span_at(clamp_time(ref.begin_ns));
    if (view && view->span.id == ref.id) return view;
  }
  return std::nullopt;
}

std::shared_ptr<const OpenWork> find_open_work(const Process& process, const Detail& open_spans,
                                               std::vector<OpenPhase> phases) {
  if (process.ended) return nullptr;
  std::erase_if(phases, [](const OpenPhase& open) { return open.time.duration_ns() < kLongOpenNs; });
  OpenWork work{.phases = std::move(phases)};
  std::span<const TensorUse> tensors = open_spans.tensors;
  for (Span span : std::span(open_spans.spans).first(std::min(open_spans.spans.size(), kMostOpenSpans))) {
    const std::size_t tensor_count = std::size_t{span.input_count} + span.output_count;
    if (tensor_count > tensors.size()) break;
    const auto inputs = tensors.first(span.input_count);
    tensors = tensors.subspan(tensor_count);
    span.begin_ns = clamp_time(span.begin_ns);
    span.end_ns = std::max(span.begin_ns, clamp_time(span.end_ns));
    span.self_ns = std::clamp<std::int64_t>(span.self_ns, 0, span.duration_ns());
    span.flags = SpanFlags::kUnfinished;
    span.output_count = 0;
    const LaneKey key{span.thread, track_of(span.kind), span.depth};
    if (key.track > Track::Operators || work.lanes.contains(key) || process.find_span(span.ref())) continue;
    work.lanes[key].insert({SpanView{span, inputs}});
  }
  if (work.phases.empty() && work.lanes.empty()) return nullptr;
  return std::make_shared<const OpenWork>(std::move(work));
}

}  // namespace stepscope
