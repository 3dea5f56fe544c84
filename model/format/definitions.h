// Records that name things. They precede their first use; a later one with the same ID replaces the earlier.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/format/distributed.h"
#include "model/format/ids.h"

namespace stepscope {

enum class DetailMode : std::uint8_t { Auto, All };

// A spawned DataLoader worker is recognised only after it has started, and is then left out of every view.
enum class ProcessRole : std::uint8_t { Trainer, LoaderWorker };

struct CategoryCount {
  std::string category;  // As the trace spells it.
  std::uint64_t spans = 0;
  bool operator==(const CategoryCount&) const = default;
};

// Of a process that was imported from a trace rather than recorded.
struct TraceOrigin {
  std::string file_name;
  std::vector<CategoryCount> categories;
  std::string metadata_json;  // An object: the trace's small top-level keys, such as distributedInfo.
  bool operator==(const TraceOrigin&) const = default;
};

struct ProcessInfo {
  std::string host;
  std::string command;
  std::string torch_version;
  std::int64_t pid = 0;
  std::optional<std::int32_t> rank;
  std::int64_t begin_ns = 0;       // Every time in a stream is the host's monotonic clock.
  std::int64_t wall_clock_ns = 0;  // Unix time at begin_ns.
  DetailMode detail = DetailMode::Auto;
  ProcessRole role = ProcessRole::Trainer;
  bool watch_nan = false;
  std::optional<TraceOrigin> trace;
  std::int32_t world_size = 0;  // 0 if unknown.
  std::string job;              // What the launcher tells all ranks alike, if anything.
  std::string clock;            // Equal for processes whose monotonic clocks are one. Empty if unknown.
  bool operator==(const ProcessInfo&) const = default;
};

// String and spec IDs are dense and arrive in rising order.
struct StringDefinition {
  StringId id{};
  std::string text;
  bool operator==(const StringDefinition&) const = default;
};

struct TensorSpec {
  SpecId id{};
  std::string dtype;      // As PyTorch logs it: "f32", "bf16", "i64", "b8".
  std::string device;     // "cpu", "cuda:0".
  std::string layout;     // "strided", "sparse", "mkldnn", "nested".
  bool has_shape = true;  // False for nested and symbolic tensors.
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;  // Empty unless strided.
  bool operator==(const TensorSpec&) const = default;
};

// A thread of the process, or a stream of a device.
struct ThreadDefinition {
  ThreadId id{};
  std::int64_t system_id = 0;  // Or the stream's number.
  std::string name;
  std::optional<std::int32_t> device;  // Streams only, as is device_name.
  std::string device_name;
  bool operator==(const ThreadDefinition&) const = default;
};

struct ModuleDefinition {
  ModuleId id{};
  ModuleId parent{};  // None for the root of a model. May change when a parent is found later.
  std::string model;  // Tells the models of one process apart.
  std::string path;   // As in named_modules(); empty for a root.
  std::string class_name;
  bool removed = false;  // Replaced or deleted during the run.
  bool operator==(const ModuleDefinition&) const = default;
};

// A module's name for a parameter or buffer: "weight".
struct Attribute {
  ModuleId module{};
  std::string name;
  bool operator==(const Attribute&) const = default;
};

struct ParameterDefinition {
  ParameterId id{};
  bool is_buffer = false;
  // In named_parameters() order: the first gives the path, the rest are aliases of a tied weight.
  // Empty for a tensor known only through an optimizer or the autograd graph.
  std::vector<Attribute> attributes;
  SpecId spec{};
  bool requires_grad = false;
  bool removed = false;  // No module holds it any more; `attributes` are its last.
  bool operator==(const ParameterDefinition&) const = default;
};

struct OptimizerDefinition {
  OptimizerId id{};
  std::string class_name;
  std::string name;  // From watch(); otherwise empty.
  std::vector<std::vector<ParameterId>> groups;
  bool operator==(const OptimizerDefinition&) const = default;
};

struct Definitions {
  std::optional<ProcessInfo> process;  // In a stream's first frame, and again when it changes.
  std::vector<StringDefinition> strings;
  std::vector<TensorSpec> specs;
  std::vector<ThreadDefinition> threads;
  std::vector<ModuleDefinition> modules;
  std::vector<ParameterDefinition> parameters;
  std::vector<OptimizerDefinition> optimizers;
  std::vector<GroupDefinition> groups;
  std::vector<PlacementDefinition> placements;
  bool operator==(const Definitions&) const = default;
};

}  // namespace stepscope
