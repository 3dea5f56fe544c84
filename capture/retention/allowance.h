// One stream's share of the size limit, and every size that follows from it. docs/long-runs.md states them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "model/format/stream_files.h"
#include "model/format/tensor_copy.h"

namespace stepscope {

struct Allowance {
  std::uint64_t share_bytes = 0;

  std::uint64_t segment_bytes() const { return std::max<std::uint64_t>(share_bytes / 32, 8 << 10); }
  // Each is compacted in one go.
  std::uint64_t summary_segment_bytes() const { return std::min<std::uint64_t>(segment_bytes(), 4 << 20); }
  // In memory; its file is smaller.
  std::uint64_t history_bytes() const {
    return std::clamp<std::uint64_t>(share_bytes / 12, 64 << 10, 8 << 20);
  }
  // Of summaries between two histories. They are dropped together, and a reader can begin at either.
  std::uint64_t history_stride_bytes() const { return std::min<std::uint64_t>(share_bytes / 8, 24 << 20); }
  // After this much detail the summaries are compacted, to learn which of it to keep before it is too late.
  std::uint64_t unjudged_detail_bytes() const { return share_bytes / 8; }
  std::uint64_t kept_detail_bytes() const { return share_bytes / 4; }
  std::uint64_t tensor_bytes(CopyReason reason) const {
    return share_bytes / (reason == CopyReason::Snapshot || reason == CopyReason::Fetched ? 8 : 32);
  }
};

// Streams share evenly, but those much smaller than this one, such as a DataLoader's workers, take nothing.
Allowance allowance_of(const StreamFiles& stream, const std::map<StreamId, StreamFiles>& all,
                       std::uint64_t max_bytes);

}  // namespace stepscope
