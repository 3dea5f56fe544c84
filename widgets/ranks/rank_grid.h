// What the chart of ranks over steps shows, as plain values that a background job can work out.
#pragma once

#include <QString>

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "model/store/snapshot.h"
#include "widgets/shared/series.h"

namespace stepscope {

struct RankCell {
  std::optional<std::int64_t> duration_ns;  // None if the rank has no such step.
  std::optional<std::int64_t> in_collectives_ns;
  std::optional<std::int64_t> waiting_ns;
  std::optional<std::int64_t> late_ns;

  double share_of(std::optional<std::int64_t> time_ns) const;  // Of the step, from 0 to 1.
};

// A column of several steps shows the slowest, so that no stall is lost.
struct RankColumn {
  std::optional<std::int64_t> step;  // None if they have been compacted.
  std::vector<RankCell> cells;       // By row.
  QString note;                      // Why waiting is not known, or is only estimated.
};

struct RankGrid {
  struct Row {
    StreamId stream{};
    std::int32_t rank = 0;
  };

  StepBuckets buckets;
  std::vector<Row> rows;
  std::vector<RankColumn> columns;
  std::int64_t full_height_ns = 1;  // Of a bar. A few steps, such as the first, may be longer.
  QString clocks;

  std::optional<std::size_t> row_of(StreamId stream) const;
};

// Without rows if the process is no rank of a job.
RankGrid rank_grid(const Snapshot& snapshot, const Process& process, const StepBuckets& buckets,
                   const std::stop_token& stop);

}  // namespace stepscope
