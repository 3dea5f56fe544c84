// The memory columns of the module tree.
#pragma once

#include <QString>

#include <array>
#include <map>

#include "model/analysis/memory/module_memory.h"
#include "widgets/tables/table.h"

namespace stepscope {

// Of the selected step, or else of the newest in detail.
class ModuleBytes {
 public:
  explicit ModuleBytes(const ViewState& state);

  // Parameters, gradients, optimizer state and activations, on all devices together.
  std::array<Cell, 4> cells(ModuleId module) const;

 private:
  using Amounts = std::array<std::uint64_t, 4>;

  void add(const std::map<ModuleId, ModuleMemory>& modules);

  std::map<ModuleId, Amounts> amounts_;
  Amounts largest_{};
  bool known_ = false;
  QString remark_;  // Which step, or why there is none.
};

}  // namespace stepscope
