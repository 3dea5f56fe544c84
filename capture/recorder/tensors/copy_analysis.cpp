#include "capture/recorder/tensors/copy_analysis.h"

#include <cmath>
#include <limits>

#include "capture/recorder/tensor_elements.h"
#include "capture/recorder/tensor_values.h"
#include "capture/stats/default_float_mode.h"
#include "capture/stats/magnitudes.h"
#include "model/format/tensor_limits.h"

namespace stepscope {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Calls `visit` with a value of the elements' type.
void with_type(ElementType type, auto visit) {
  switch (type) {
    case ElementType::F16:
      return visit(hwy::float16_t{});
    case ElementType::BF16:
      return visit(hwy::bfloat16_t{});
    case ElementType::F32:
      return visit(float{});
    case ElementType::F64:
      return visit(double{});
  }
}

template <typename Element>
auto value_at(const void* data, std::uint64_t index) {
  using Value = std::conditional_t<std::is_same_v<Element, double>, double, float>;
  return converted<Value>(load<Element>(data, static_cast<std::int64_t>(index)));
}

// In the order and the precision of torch's to_dense().
template <typename Element>
void add_rows(const RawCopy& copy, std::string& dense) {
  const std::vector<std::int64_t>& starts = *copy.row_starts;
  const std::size_t row_size = starts.empty() ? 0 : copy.bytes.size() / sizeof(Element) / starts.size();
  for (std::size_t row = 0; row < starts.size(); ++row) {
    for (std::size_t column = 0; column < row_size; ++column) {
      const std::size_t at = starts[row] + column;
      const auto sum = converted<Element>(value_at<Element>(dense.data(), at) +
                                          value_at<Element>(copy.bytes.data(), (row * row_size) + column));
      std::memcpy(&dense[at * sizeof sum], &sum, sizeof sum);
    }
  }
}

// Cells are as near to square in number as the tensor allows, and their sides are powers of two.
Overview empty_overview(std::uint64_t rows, std::uint64_t columns, std::uint64_t most_cells) {
  Overview overview;
  const auto down = [&] { return parts_needed(rows, overview.rows_per_cell); };
  const auto across = [&] { return parts_needed(columns, overview.columns_per_cell); };
  while (down() * across() > most_cells)
    (down() > across() ? overview.rows_per_cell : overview.columns_per_cell) *= 2;
  overview.rows = static_cast<std::uint32_t>(down());
  overview.columns = static_cast<std::uint32_t>(across());
  overview.cells.assign(down() * across(), {kInfinity, -kInfinity});
  return overview;
}

template <typename Element>
void add_to_cell(const void* data, std::uint64_t begin, std::uint64_t end, OverviewCell& cell) {
  OverviewCell sofar = cell;  // A local, which the elements cannot alias.
  for (std::uint64_t index = begin; index < end; ++index) {
    const double value = value_at<Element>(data, index);
    if (std::isfinite(value)) [[likely]] {
      sofar.minimum = std::min(sofar.minimum, value);
      sofar.maximum = std::max(sofar.maximum, value);
    } else {
      ++(std::isnan(value) ? sofar.nans : sofar.infinities);
    }
  }
  cell = sofar;
}

template <typename Element>
Overview overview_of(const void* data, const CopyHead& head, std::uint64_t most_cells) {
  const std::uint64_t rows = head.sizes.size() < 2 ? 1 : head.sizes.front();
  const std::uint64_t columns = head.statistics.count / rows;
  Overview overview = empty_overview(rows, columns, most_cells);
  for (std::uint64_t row = 0; row < rows; ++row) {
    OverviewCell* cell = &overview.cells[row / overview.rows_per_cell * overview.columns];
    const std::uint64_t row_end = (row + 1) * columns;
    for (std::uint64_t at = row * columns; at < row_end; at += overview.columns_per_cell)
      add_to_cell<Element>(data, at, std::min(row_end, at + overview.columns_per_cell), *cell++);
  }
  for (OverviewCell& cell : overview.cells) {
    cell.minimum /= head.loss_scale;
    cell.maximum /= head.loss_scale;
  }
  return overview;
}

template <typename Element>
std::optional<std::uint64_t> first_index(const void* data, std::uint64_t count, auto is_wanted) {
  for (std::uint64_t index = 0; index < count; ++index) {
    if (is_wanted(value_at<Element>(data, index))) return index;
  }
  return std::nullopt;
}

}  // namespace

std::string take_row_major(RawCopy& copy) {
  const DefaultFloatMode mode;
  const CopyHead& head = copy.head;
  if (!copy.row_starts && copy.strides.empty()) return std::move(copy.bytes);
  std::string dense;
  if (copy.row_starts) {
    dense.resize(product_of_sizes(head.sizes).value_or(0) * width_bytes(head.type));
    with_type(head.type, [&]<typename Element>(Element) { add_rows<Element>(copy, dense); });
  } else {
    gather(copy.bytes.data(), head.sizes, copy.strides, head.type, dense);
  }
  std::string().swap(copy.bytes);
  return dense;
}

void measure_copy(std::string_view elements, std::uint64_t most_cells, CopyHead& head) {
  constexpr std::array kTypes{FloatType::F16, FloatType::BF16, FloatType::F32, FloatType::F64};
  const DefaultFloatMode mode;
  const Elements all{elements.data(), elements.size() / width_bytes(head.type), kTypes.at(raw(head.type))};
  const Statistics scaled = measure_full(all);
  head.statistics = divided_by(scaled, head.loss_scale);
  add_magnitudes(all, head.histogram);
  head.histogram.unit = 1 / head.loss_scale;

  with_type(head.type, [&]<typename Element>(Element) {
    const double largest = std::max(-scaled.minimum, scaled.maximum);
    if (scaled.finite_count() > 0) {
      head.largest_magnitude =
          first_index<Element>(all.data, all.count, [&](double value) { return std::abs(value) == largest; });
    }
    if (scaled.finite_count() < all.count) {
      head.first_non_finite =
          first_index<Element>(all.data, all.count, [](double value) { return !std::isfinite(value); });
    }
    if (most_cells > 0 && all.count > 0) head.overview = overview_of<Element>(all.data, head, most_cells);
  });
}

}  // namespace stepscope
