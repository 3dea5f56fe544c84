#include "capture/recorder/tensor_values.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "capture/recorder/tensor_elements.h"
#include "capture/stats/magnitudes.h"

namespace stepscope {
namespace {

Statistics nothing_measured(Thoroughness how) { return {.full = how == Thoroughness::Full}; }

void add_elements(Statistics& total, Histogram* magnitudes, Elements elements) {
  if (total.full && magnitudes != nullptr)
    return merge(total, measure_with_magnitudes(elements, *magnitudes));
  merge(total, total.full ? measure_full(elements) : measure_light(elements));
  if (magnitudes != nullptr) add_magnitudes(elements, *magnitudes);
}

std::optional<Statistics> measure_sparse(const ss_torch& torch, const ss_tensor* tensor,
                                         const ss_tensor_view& view, Thoroughness how,
                                         Histogram* magnitudes) {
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
    add_elements(total, magnitudes, {sum.data(), sum.size(), FloatType::F64});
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

// In runs of a fixed length, which the compiler vectorises.
template <typename Bits>
std::int64_t count_zeros(const ss_tensor_view& view) {
  constexpr std::int64_t kRun = 16;
  const auto is_zero = [&](std::int64_t index) { return Bits(load<Bits>(view.data, index) << 1) == 0; };
  std::int64_t zeros = 0;
  std::int64_t done = 0;
  for (; done + kRun <= view.element_count; done += kRun) {
    Bits in_run = 0;
    for (std::int64_t i = 0; i < kRun; ++i) in_run += is_zero(done + i) ? 1 : 0;
    zeros += in_run;
  }
  for (; done < view.element_count; ++done) zeros += is_zero(done) ? 1 : 0;
  return zeros;
}

}  // namespace

std::optional<Statistics> measure_tensor(const ss_torch& torch, const ss_tensor* tensor, Thoroughness how,
                                         Histogram* magnitudes) {
  const ss_tensor_view view = describe(torch, tensor);
  if (view.layout == SS_SPARSE) return measure_sparse(torch, tensor, view, how, magnitudes);
  if (!readable(view)) return std::nullopt;
  Statistics total = nothing_measured(how);
  for_each_run(view, [&](Elements run) { add_elements(total, magnitudes, run); });
  return total;
}

void merge(Statistics& total, const Statistics& part) {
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

Statistics divided_by(Statistics statistics, double scale) {
  statistics.sum_squares /= scale * scale;
  statistics.sum /= scale;
  statistics.minimum /= scale;
  statistics.maximum /= scale;
  return statistics;
}

std::optional<double> scalar_value(const ss_tensor_view& view) {
  if (!readable(view) || view.element_count != 1) return std::nullopt;
  return element(view, 0);
}

std::optional<double> share_of_zeros(const ss_tensor_view& view) {
  if (!readable(view) || !view.dense || view.element_count == 0) return std::nullopt;
  const std::int64_t zeros = element_bytes(view) == 2   ? count_zeros<std::uint16_t>(view)
                             : element_bytes(view) == 4 ? count_zeros<std::uint32_t>(view)
                                                        : count_zeros<std::uint64_t>(view);
  return static_cast<double>(zeros) / static_cast<double>(view.element_count);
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
