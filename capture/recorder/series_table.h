// The named values that a script brings: what it logs, and its optimizers' settings. Used under the step
// tracker's lock.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "capture/recorder/definition_table.h"
#include "model/format/summary.h"

namespace stepscope {

class SeriesTable {
 public:
  explicit SeriesTable(DefinitionTable& definitions) : definitions_(definitions) {}

  StringId logged(std::string_view name);  // None if there are too many.
  // None unless the value is new.
  std::optional<Hyperparameter> change(OptimizerId optimizer, std::uint32_t group, std::string_view name,
                                       std::string_view json);
  void forget(OptimizerId optimizer);

 private:
  DefinitionTable& definitions_;
  TextMap<StringId> logged_;
  std::map<std::pair<OptimizerId, std::uint32_t>, TextMap<std::string>> hyperparameters_;
};

}  // namespace stepscope
