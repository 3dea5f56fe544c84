// What a process was in the middle of at its last sign of life, as every view and report names it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// From what says least about where a process hangs to what says most.
enum class OpenKind : std::uint8_t { Range, Phase, Module, Operator, Collective };

struct OpenItem {
  OpenKind kind{};
  std::string name;
  TimeRange time;      // Until it was last seen.
  ThreadId thread{};   // None for a phase, which is the process's.
  SpanRef span;        // If it is one.
  std::string inputs;  // Tensors, or a collective's bytes.
  std::string source;
};

const char* open_kind_name(OpenKind kind);                          // "operator"
std::string open_thread_name(const Process& process, ThreadId id);  // "thread 4242 (main)"

// Phases first, then by thread. Outermost first.
std::vector<OpenItem> open_items(const Process& process);

// Where the process seems to hang: nothing unless it has been open for seconds, in which no step has ended.
std::optional<OpenItem> likely_hang(const Process& process);

std::string open_item_text(const OpenItem& item);  // "aten::mm at train.py:12"

}  // namespace stepscope
