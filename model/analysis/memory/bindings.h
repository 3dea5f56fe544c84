// Parameters, gradients and optimizer state as memory. Private to the memory analysis.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/analysis/memory/category.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Those in force at any time in the range that have a storage.
std::vector<Binding> bindings_during(const History& history, TimeRange range);

MemoryCategory category_of(const Catalog& catalog, const Binding& binding);  // Other for a buffer.
ModuleId module_of(const Catalog& catalog, ParameterId parameter);
std::string_view device_of(const Catalog& catalog, SpecId spec);

}  // namespace stepscope
