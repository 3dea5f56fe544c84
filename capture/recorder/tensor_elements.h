// Reaches the elements of a strided floating tensor in host memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "capture/recorder/abi.h"
#include "capture/stats/float_bits.h"
#include "capture/stats/tensor_statistics.h"

namespace stepscope {

inline bool readable(const ss_tensor_view& view) {
  return view.float_type != SS_NOT_FLOAT && view.strides && (view.data || view.element_count == 0);
}

inline FloatType float_type(const ss_tensor_view& view) {
  constexpr std::array kTypes{FloatType::F16, FloatType::BF16, FloatType::F32, FloatType::F64};
  return kTypes[view.float_type - SS_F16];
}

inline std::int64_t element_bytes(const ss_tensor_view& view) {
  return view.float_type == SS_F64 ? 8 : view.float_type == SS_F32 ? 4 : 2;
}

template <typename T>
T load(const void* data, std::int64_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const T*>(data) + offset, sizeof(T));
  return value;
}

// Of the element with this index in row-major order.
inline std::int64_t offset_of(const ss_tensor_view& view, std::int64_t index) {
  std::int64_t offset = 0;
  for (int dimension = view.dimensions - 1; dimension >= 0; --dimension) {
    offset += index % view.sizes[dimension] * view.strides[dimension];
    index /= view.sizes[dimension];
  }
  return offset;
}

inline double element_at_offset(const ss_tensor_view& view, std::int64_t offset) {
  switch (view.float_type) {
    case SS_F16:
      return converted<float>(load<hwy::float16_t>(view.data, offset));
    case SS_BF16:
      return converted<float>(load<hwy::bfloat16_t>(view.data, offset));
    case SS_F32:
      return load<float>(view.data, offset);
    default:
      return load<double>(view.data, offset);
  }
}

inline double element(const ss_tensor_view& view, std::int64_t index) {
  return element_at_offset(view, offset_of(view, index));
}

// Calls `visit` with runs of elements that together are the tensor.
template <typename Visit>
void for_each_run(const ss_tensor_view& view, Visit visit) {
  if (view.element_count == 0) return;
  if (view.dense) return visit(Elements{view.data, std::size_t(view.element_count), float_type(view)});

  const std::int64_t row_size = view.sizes[view.dimensions - 1];
  if (view.strides[view.dimensions - 1] == 1) {
    for (std::int64_t first = 0; first < view.element_count; first += row_size) {
      const auto* row =
          static_cast<const std::byte*>(view.data) + (offset_of(view, first) * element_bytes(view));
      visit(Elements{row, std::size_t(row_size), float_type(view)});
    }
    return;
  }
  std::array<double, 512> gathered;
  for (std::int64_t next = 0; next < view.element_count;) {
    std::size_t count = 0;
    while (count < gathered.size() && next < view.element_count) gathered[count++] = element(view, next++);
    visit(Elements{gathered.data(), count, FloatType::F64});
  }
}

// Where each stored row of a COO tensor belongs. Rows that share a place add up.
inline std::vector<std::pair<std::int64_t, std::int64_t>> rows_by_place(const ss_tensor_view& tensor,
                                                                        const ss_tensor_view& indices) {
  std::vector<std::pair<std::int64_t, std::int64_t>> rows;
  for (std::int64_t row = 0; row < indices.sizes[1]; ++row) {
    std::int64_t place = 0;
    for (std::int64_t dimension = 0; dimension < indices.sizes[0]; ++dimension) {
      const std::int64_t at = (dimension * indices.strides[0]) + (row * indices.strides[1]);
      place = (place * tensor.sizes[dimension]) + load<std::int64_t>(indices.data, at);
    }
    rows.emplace_back(place, row);
  }
  std::ranges::sort(rows);
  return rows;
}

}  // namespace stepscope
