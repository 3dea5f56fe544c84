// Reading one capture whole and under a small budget, to compare the two.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "model/index/summing.h"
#include "model/sources/source.h"
#include "model/store/page_directory.h"
#include "model/store/paging.h"
#include "model/store/store.h"
#include "tests/model/format/recording.h"
#include "tests/support/large_capture.h"

namespace stepscope {

inline constexpr std::size_t kSmallBudgetBytes = std::size_t{3} << 20;
inline constexpr LargeCaptureOptions kSmallFrames{.blocks = 2, .steps_in_frame = 1};

inline SnapshotPtr read_within(const std::string& source, std::size_t budget_bytes = kSmallBudgetBytes) {
  Store store;
  store.set_detail_budget(budget_bytes);
  read_source(source, store);
  return store.snapshot();
}

inline SnapshotPtr read_whole(const std::string& source) { return read_within(source, std::size_t{1} << 40); }

inline void write_large_capture(const Workspace& workspace, std::uint64_t spans = 40'000) {
  LargeCapture(finely_paged(workspace.capture()), kSmallFrames).write_until(spans);
}

inline auto spans_in(const Process& process, TimeRange time) {
  std::vector<std::pair<Span, std::vector<TensorUse>>> spans;
  for (const auto& [key, lane] : process.lanes) {
    lane.for_each(time, [&](const SpanView& view) {
      auto& tensors =
          spans.emplace_back(view.span, std::vector(view.inputs.begin(), view.inputs.end())).second;
      tensors.insert(tensors.end(), view.outputs.begin(), view.outputs.end());
      return true;
    });
  }
  return spans;
}

inline auto numbers_of(const Totals& totals) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::int64_t, std::int64_t>> rows{
      {0, totals.spans, 0, 0}};
  for (const auto named : kNamedTotals) {
    for (const auto& [name, total] : totals.*named)
      rows.emplace_back(raw(name), total.count, total.total_ns, total.self_ns);
  }
  for (const auto& [module, total] : totals.modules)
    rows.emplace_back(raw(module), total.calls, total.forward_ns, total.backward_ns);
  return rows;
}

inline std::size_t lane_bytes(const Process& process) {
  std::size_t bytes = 0;
  for (const auto& [key, lane] : process.lanes) bytes += lane.memory_bytes();
  return bytes;
}

inline std::int64_t time_that_is(Availability availability, const Process& process,
                                 TimeRange time = kAllTime) {
  std::int64_t total_ns = 0;
  for (const Coverage& part : process.coverage(time))
    total_ns += part.availability == availability ? part.time.duration_ns() : 0;
  return total_ns;
}

}  // namespace stepscope
