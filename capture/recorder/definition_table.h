// Gives strings and specs their IDs, and holds all definitions until the drain sends them. Any thread.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "capture/recorder/events.h"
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

  StringId intern(std::string_view text);
  SpecId intern(const RawTensor& tensor);
  SpecId intern(const ss_tensor_view& view);

  void define(ThreadDefinition thread);
  void define(ModuleDefinition module);
  void define(ParameterDefinition parameter);
  void define(OptimizerDefinition optimizer);
  void change_process(const std::function<void(ProcessInfo&)>& change);

  Definitions take_new();

 private:
  TensorSpec spec_of(const RawTensor& tensor) const;

  const ss_torch& torch_;
  std::mutex mutex_;
  ProcessInfo process_;
  TextMap<StringId> strings_;
  TextMap<SpecId> specs_;
  Definitions new_;
};

}  // namespace stepscope
