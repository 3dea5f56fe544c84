// What DistributedDataParallel, FSDP2 and DTensor make of parameters and gradients. Holds nothing alive, and
// needs the GIL.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "capture/python/native/objects.h"
#include "capture/recorder/abi_distributed.h"

namespace stepscope::python {

class Distributed {
 public:
  explicit Distributed(const ss_torch& torch) : torch_(torch) {}

  void join(std::int32_t rank, std::int32_t world_size);
  void note_constructed(PyObject* module);

  // While a module runs, FSDP2 puts whole copies in the places of its parameters. This puts those back.
  void restore_sharded(std::vector<ss_slot>& slots) const;

 private:
  struct KnownPlacement {
    WeakRef mesh;
    std::uint32_t id = 0;
    bool is_readable = false;
  };

  static void place(void* self, ss_placed_gradient* gradients, std::size_t count);
  void place_replicas(PyObject* wrapper, std::span<ss_placed_gradient> gradients) const;
  void place_distributed_tensor(ss_placed_gradient& gradient);

  const ss_torch& torch_;
  std::int32_t rank_ = -1;
  std::vector<WeakRef> wrappers_;
  std::map<std::pair<PyObject*, std::string>, KnownPlacement> placements_;  // By mesh and text.
};

}  // namespace stepscope::python
