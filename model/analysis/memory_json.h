// The parts of the JSON report that tell of memory. Private to the report.
#pragma once

#include <map>

#include "model/analysis/inventory.h"
#include "model/analysis/json_values.h"
#include "model/analysis/memory/module_memory.h"
#include "model/analysis/memory/run_memory.h"

namespace stepscope {

Json memory_json(const Process& process, const Inventory& inventory, const RunMemory& memory);
Json module_memory_json(const std::map<ModuleId, ModuleMemory>& modules, ModuleId id);  // Null without any.

}  // namespace stepscope
