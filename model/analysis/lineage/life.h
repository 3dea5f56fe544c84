// What happened to one tensor.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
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

// Of the tensor that `node` is a version of, with the reads and writes of the graph's step. May read every
// allocation event: keep it off the GUI thread.
TensorLife tensor_life(const Process& process, const LineageGraph& graph, NodeIndex node,
                       const std::stop_token& stop = {});

std::string_view life_event_name(LifeEventKind kind);  // "allocated"

}  // namespace stepscope
