// The global ranks of process groups and device meshes, from torch.distributed's tables. Needs the GIL.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "capture/python/native/objects.h"

namespace stepscope::python {

enum class MeshAxis : std::uint8_t { Replicate, Shard, Partial };  // What a tensor is along it.

std::vector<std::int32_t> ranks_of_group(PyObject* group);  // Ascending. Empty if it is not known.

// The ranks that differ from `rank` only along the `wanted` axes, ascending. None if it is not in the mesh.
std::optional<std::vector<std::int32_t>> ranks_along(PyObject* mesh, std::span<const MeshAxis> axes,
                                                     MeshAxis wanted, std::int32_t rank);

}  // namespace stepscope::python
