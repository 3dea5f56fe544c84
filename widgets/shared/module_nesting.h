#pragma once

#include "model/store/catalog.h"

namespace stepscope {

// Whether `inner` is `outer` or one of its submodules, at any depth.
inline bool module_contains(const Catalog& catalog, ModuleId outer, ModuleId inner) {
  const ModuleDefinition* module = catalog.module(inner);
  while (module && module->id != outer) module = catalog.module(module->parent);
  return module != nullptr;
}

}  // namespace stepscope
