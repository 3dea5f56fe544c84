#include "capture/recorder/tensor_values.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "capture/stats/tensor_statistics.h"

namespace stepscope {
namespace {

bool readable(const ss_tensor_view& view) {
  return view.float_type != SS_NOT_FLOAT && view.strides && (view.data || view.element_count == 0);
}

FloatType float_type(const ss_tensor_view& view) {
  constexpr std::array kTypes{FloatType::F16, FloatType::BF16, FloatType::F32, FloatType::F64};
  return kTypes[view.float_type - SS_F16];
}

std::int64_t element_bytes(const ss_tensor_view& view) {
  return view.float_type == SS_F64 ? 8 : view.float_type == SS_F32 ? 4 : 2;
}

template <typename T>
T load(const void* data, std::int64_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const T*>(data) + offset, sizeof(T));
  return value;
}

// Of the element with this index in row-major order.
std::int64_t offset_of(const ss_tensor_view& view, std::int64_t index) {
  std::int64_t offset = 0;
  for (int dimension = view.dimensions - 1; dimension >= 0; --dimension) {
    offset += index % view.sizes[dimension] * view.strides[dimension];
    index /= view.sizes[dimension];
  }
  return offset;
}

double element_at_offset(const ss_tensor_view& view, std::int64_t offset) {
  switch (view.float_type) {
    case SS_F16:
      return hwy::F32FromF16(load<hwy::float16_t>(view.data, offset));
    case SS_BF16:
      return hwy::F32FromBF16(load<hwy::bfloat16_t>(view.data, offset));
    case SS_F32:
      return load<float>(view.data, offset);
    default:
      return load<double>(view.data, offset);
  }
}

double element(const ss_tensor_view& view, std::int64_t index) {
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

Statistics nothing_measured(Thoroughness how) { return {.full = how == Thoroughness::Full}; }

void add_elements(Statistics& total, Elements elements) {
  const Statistics part = total.full ? measure_full(elements) : measure_light(elements);
  total.count += part.count;
  total.nans += part.nans;
  total.infinities += part.infinities;
  total.sum_squares += part.sum_squares;
  if (!total.full) return;
  total.zeros += part.zeros;
  total.sum += part.sum;
  total.minimum = std::min(total.minimum, part.minimum);
  total.maximum = std::max(total.maximum, part.maximum);
}

// Where each stored row of a COO tensor belongs. Rows that share a place add up.
std::vector<std::pair<std::int64_t, std::int64_t>> rows_by_place(const ss_tensor_view& tensor,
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

std::optional<Statistics> measure_sparse(const ss_torch& torch, const ss_tensor* tensor,
                                         const ss_tensor_view& view, Thoroughness how) {
  ss_tensor_view indices{};
  ss_tensor_view values{};
  if (!view.sizes || !torch.describe_sparse(tensor, &indices, &values) || !readable(values)) return {};

  Statistics total = nothing_measured(how);
  const auto rows = rows_by_place(view, indices);
  std::vector<double> sum(rows.empty() ? 0 : values.element_count / rows.size());
  const auto row_size = std::ssize(sum);
  std::vector<std::int64_t> columns(sum.size());
  for (std::int64_t k = 0; k < row_size; ++k) columns[k] = offset_of(values, k);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::int64_t row_offset = rows[i].second * values.strides[0];
    for (std::int64_t k = 0; k < row_size; ++k) sum[k] += element_at_offset(values, row_offset + columns[k]);
    if (i + 1 < rows.size() && rows[i + 1].first == rows[i].first) continue;
    add_elements(total, {sum.data(), sum.size(), FloatType::F64});
    std::ranges::fill(sum, 0);
  }

  const std::uint64_t absent = view.element_count - total.count;
  total.count += absent;
  if (total.full && absent > 0) {
    total.zeros += absent;
    total.minimum = std::min(total.minimum, 0.0);
    total.maximum = std::max(total.maximum, 0.0);
  }
  return total;
}

}  // namespace

std::optional<Statistics> measure_tensor(const ss_torch& torch, const ss_tensor* tensor, Thoroughness how) {
  const ss_tensor_view view = describe(torch, tensor);
  if (view.layout == SS_SPARSE) return measure_sparse(torch, tensor, view, how);
  if (!readable(view)) return std::nullopt;
  Statistics total = nothing_measured(how);
  for_each_run(view, [&](Elements run) { add_elements(total, run); });
  return total;
}

Statistics divided_by(Statistics statistics, double scale) {
  statistics.sum_squares /= scale * scale;
  statistics.sum /= scale;
  statistics.minimum /= scale;
  statistics.maximum /= scale;
  return statistics;
}

std::optional<bool> holds_non_finite(const ss_tensor_view& view) {
  if (!readable(view)) return std::nullopt;
  bool found = false;
  for_each_run(view, [&](Elements run) { found = found || has_non_finite(run); });
  return found;
}

std::optional<double> scalar_value(const ss_tensor_view& view) {
  if (!readable(view) || view.element_count != 1) return std::nullopt;
  return element(view, 0);
}

std::uint64_t sample_hash(const ss_tensor_view& view) {
  constexpr std::int64_t kSamples = 16;
  constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  if (!readable(view)) return 0;
  const std::int64_t count = std::min(kSamples, view.element_count);
  std::uint64_t hash = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = element(view, i * view.element_count / count) + 0.0;  // -0.0 is zero too.
    hash = std::rotl((hash ^ std::bit_cast<std::uint64_t>(value)) * kOddMultiplier, 29);
  }
  return hash;
}

}  // namespace stepscope
