#include "model/export/chrome/sequence_numbers.h"

#include <algorithm>

#include "model/store/paging.h"

namespace stepscope::chrome {

SequenceNumbers::SequenceNumbers(const Process& process) : history_(process.history) {
  const auto note_maker = [&](const SpanView& view) {
    if (view.span.forward) makers_.emplace_back(view.span.forward.begin_ns, view.span.forward.id);
    return true;
  };
  for_each_page(
      process, [](TimeRange /*page*/) { return true; }, /*reversed=*/false, {},
      [&](const std::map<LaneKey, Lane>& lanes) {
        for (const auto& [key, lane] : lanes) {
          if (key.track == Track::Operators) lane.for_each(kAllTime, note_maker);
        }
      });
  std::ranges::sort(makers_);
  makers_.erase(std::ranges::unique(makers_).begin(), makers_.end());
}

std::optional<std::size_t> SequenceNumbers::of(const Span& span) const {
  if (span.kind != SpanKind::Operator && !span.forward) return std::nullopt;
  const SpanRef maker = span.forward ? span.forward : span.ref();
  const auto found = std::ranges::lower_bound(makers_, std::pair(maker.begin_ns, maker.id));
  if (found != makers_.end() && found->second == maker.id) return found - makers_.begin();

  // As in torch, an operator that makes no node has the number of the next. One that begins together with a
  // maker would take that one's arrow.
  const auto next = std::ranges::lower_bound(makers_, std::pair(span.begin_ns, SpanId::None));
  const bool begins_alone = next == makers_.end() || next->first != span.begin_ns;
  if (begins_alone && bounds_a_forward_pass(span)) return next - makers_.begin();
  return std::nullopt;
}

bool SequenceNumbers::bounds_a_forward_pass(const Span& span) const {
  const auto phase =
      std::partition_point(history_.phases.begin(), history_.phases.end(),
                           [&](const PhaseInterval& each) { return each.time.end_ns < span.end_ns; });
  return phase != history_.phases.end() && phase->phase == Phase::Forward &&
         (phase->time.begin_ns == span.begin_ns || phase->time.end_ns == span.end_ns);
}

}  // namespace stepscope::chrome
