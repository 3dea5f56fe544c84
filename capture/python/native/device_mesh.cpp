#include "capture/python/native/device_mesh.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace stepscope::python {
namespace {

PyObject* table_of_groups(const Name& name) {
  static const Name module("torch.distributed.distributed_c10d");
  return module_attribute(module, name);
}

PyObject* group_named(PyObject* name) {
  static const Name names("_pg_names");
  const char* wanted = text_of(name);
  PyObject* found = nullptr;
  for_each_item(table_of_groups(names), [&](PyObject* group, PyObject* its_name) {
    const char* text = text_of(its_name);
    if (wanted != nullptr && text != nullptr && std::string_view(text) == wanted) found = group;
  });
  return found;
}

}  // namespace

std::vector<std::int32_t> ranks_of_group(PyObject* group) {
  static const Name members("_pg_group_ranks");
  std::vector<std::int32_t> ranks;
  for_each_item(item(table_of_groups(members), group), [&](PyObject* global, PyObject* /*within*/) {
    if (const auto rank = integer_of(global)) ranks.push_back(*rank);
  });
  std::ranges::sort(ranks);
  return ranks;
}

std::optional<std::vector<std::int32_t>> ranks_along(PyObject* mesh, std::span<const MeshAxis> axes,
                                                     MeshAxis wanted, std::int32_t rank) {
  static const Name rank_map_name("_flatten_rank_map");
  static const Name older_rank_map_name("_flatten_mesh_list");  // Up to torch 2.9.
  static const Name group_names_name("_dim_group_names");
  PyObject* rank_map = own_attribute(mesh, rank_map_name);
  if (rank_map == nullptr) rank_map = own_attribute(mesh, older_rank_map_name);
  PyObject* group_names = own_attribute(mesh, group_names_name);
  std::vector<std::int32_t> rank_at;
  std::unordered_map<std::int32_t, Py_ssize_t> index_of;
  for (Py_ssize_t i = 0; i < length(rank_map); ++i)
    index_of[rank_at.emplace_back(integer_of(element(rank_map, i)).value_or(-1))] = i;
  if (!index_of.contains(rank) || length(group_names) != std::ssize(axes)) return std::nullopt;

  // A mesh is a strided view of its rank map, so moves along different axes add up.
  std::vector<Py_ssize_t> indices{index_of[rank]};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    const auto line = ranks_of_group(group_named(element(group_names, static_cast<Py_ssize_t>(axis))));
    if (!std::ranges::binary_search(line, rank)) return std::nullopt;
    if (axes[axis] != wanted) continue;
    for (const Py_ssize_t start : std::exchange(indices, {})) {
      for (const std::int32_t other : line) {
        if (!index_of.contains(other)) return std::nullopt;
        indices.push_back(start + index_of[other] - index_of[rank]);
      }
    }
  }
  std::vector<std::int32_t> ranks;
  for (const Py_ssize_t index : indices) {
    if (index < 0 || index >= std::ssize(rank_at)) return std::nullopt;
    ranks.push_back(rank_at[index]);
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace stepscope::python
