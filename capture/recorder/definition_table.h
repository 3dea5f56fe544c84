// Gives strings and specs their IDs, and holds all definitions until the drain sends them. Any thread.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "capture/recorder/events.h"
#include "capture/recorder/table_limits.h"
#include "model/format/definitions.h"

namespace stepscope {

struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

template <typename Value>
using TextMap = std::unordered_map<std::string, Value, TextHash, std::equal_to<>>;

class DefinitionTable {
 public:
  DefinitionTable(const ss_torch& torch, ProcessInfo process);

  enum class Room : bool { Shared, Reserved };  // The second for a caller that has a cap of its own.

  StringId intern(std::string_view text, Room room = Room::Shared);
  SpecId intern(const RawTensor& tensor);
  SpecId intern(const ss_tensor_view& view);

  void define(ThreadDefinition thread);
  void define(ModuleDefinition module);
  void define(ParameterDefinition parameter);
  void define(OptimizerDefinition optimizer);
  void define(GroupDefinition group);
  void define(PlacementDefinition placement);
  void change_process(const std::function<void(ProcessInfo&)>& change);

  Definitions take_new();

  TableLimits limits;

 private:
  TensorSpec spec_of(const RawTensor& tensor) const;
  bool admits(std::uint32_t id, std::vector<bool>& defined, std::size_t weight = 1);

  const ss_torch& torch_;
  std::mutex mutex_;
  ProcessInfo process_;
  TextMap<StringId> strings_;
  TextMap<SpecId> specs_;
  std::size_t string_bytes_ = 0;
  std::vector<bool> modules_;  // These three by ID: whether it has been defined.
  std::vector<bool> parameters_;
  std::vector<bool> optimizers_;
  std::size_t first_definitions_ = 0;
  std::size_t changes_ = 0;
  Definitions new_;
};

}  // namespace stepscope
