// One allocation, and what is known of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/analysis/memory/category.h"
#include "model/format/detail.h"

namespace stepscope {

inline constexpr std::string_view kCpuDevice = "cpu";

// An outermost operator or a backward node, and where it ran.
struct OperatorSite {
  SpanRef span;
  StringId name{};
  ModuleId module{};
  StringId source{};
  explicit operator bool() const { return static_cast<bool>(span); }
  bool operator==(const OperatorSite&) const = default;
};

struct MemoryBlock {
  AllocationId allocation{};  // None if the allocator did not see it.
  std::uint64_t bytes = 0;
  MemoryCategory category = MemoryCategory::Other;
  bool depends_on_parameters = false;
  std::optional<std::int64_t> allocated_ns;  // Unknown if it was made while detail was off, or is unseen.
  std::optional<std::int64_t> freed_ns;      // Only within the step that it was asked of.
  OperatorSite maker;                        // Empty if unknown, or if no operator was running.
  // Inferred: an operator that read it while recording a graph, and whose backward has not run.
  OperatorSite holder;
  // The first tensor seen in it; none for an operator's private workspace.
  StorageId storage{};
  TensorId tensor{};
  SpecId spec{};  // Names the device too.
  ParameterId
      parameter{};    // The parameter or buffer whose value, gradient or state it is; the first of several.
  ModuleId module{};  // That of `parameter`, or else of `maker`.

  bool unseen() const { return allocation == AllocationId::None; }
  bool operator==(const MemoryBlock&) const = default;
};

}  // namespace stepscope
