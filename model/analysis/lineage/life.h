// What happened to one tensor.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/analysis/lineage/graph.h"

namespace stepscope {

enum class LifeEventKind : std::uint8_t {
  Allocated,  // Its storage's bytes, which a view shares with its base.
  Produced,
  Viewed,  // Made as a view.
  Written,
  Read,
  Freed,
};

struct LifeEvent {
  LifeEventKind kind{};
  std::int64_t time_ns = 0;
  std::optional<std::int64_t> step;  // None before the first step and after the last.
  SpanRef span;                      // The outermost operator; empty outside any.
  StringId name{};                   // Of that operator.
  ModuleId module{};
  std::uint32_t version = 0;  // That was made or read.
};

struct TensorLife {
  std::vector<LifeEvent> events;  // In time order. Allocated and Freed may lie in any step.
  // Where there is no such event, what is known instead: "not seen: still alive at the end of step 11".
  std::string allocation_note;
  std::string free_note;
};

// How far the events have been searched for one allocation, so that a growing run is not read again.
struct LifeMemo {
  struct Search {
    std::optional<AllocationEvent> found;
    std::int64_t resume_ns = 0;  // It is not before this.
  };

  StreamId stream{};
  std::shared_ptr<const void> structure;  // Tells one reading of a run from another.
  AllocationId allocation{};
  std::size_t chunk_count = 0;
  std::uint64_t fingerprint = 0;                                       // Of those chunks.
  std::map<std::pair<AllocationKind, std::int64_t>, Search> searches;  // By where they began.
};

// Of the tensor that `node` is a version of, with the reads and writes of the graph's step. May read every
// allocation event that `memo` has not seen: keep it off the GUI thread.
TensorLife tensor_life(const Process& process, const LineageGraph& graph, NodeIndex node,
                       const std::stop_token& stop = {}, LifeMemo* memo = nullptr);

std::string_view life_event_name(LifeEventKind kind);  // "allocated"

}  // namespace stepscope
