#include "capture/recorder/element_scans.h"

#include <algorithm>
#include <array>

#include "capture/recorder/tensor_elements.h"
#include "model/format/detail.h"

namespace stepscope {
namespace {

constexpr int kMostDimensions = 64;  // Torch's own limit for nearly all operators.
constexpr std::int64_t kCostOfRun = 32;

// Runs of adjacent elements, repeated along some axes. What is broadcast appears once.
struct Runs {
  struct Axis {
    std::int64_t stride;
    std::int64_t count;
  };

  explicit Runs(const ss_tensor_view& view) {
    for (int i = 0; i < view.dimensions; ++i) {
      if (view.sizes[i] > 1 && view.strides[i] != 0) axes[end++] = {view.strides[i], view.sizes[i]};
    }
    std::ranges::sort(axes.begin(), axes.begin() + end, {}, &Axis::stride);
    for (; first < end && axes[first].stride == length; ++first) length *= axes[first].count;
  }

  template <typename Visit>
  void for_each_offset(const Visit& visit, int axis, std::int64_t offset) const {
    if (axis < first) return visit(offset);
    for (std::int64_t i = 0; i < axes[axis].count; ++i) {
      for_each_offset(visit, axis - 1, offset + (i * axes[axis].stride));
    }
  }

  std::array<Axis, kMostDimensions> axes;  // By rising stride, from `first` to `end`.
  int first = 0;
  int end = 0;
  std::int64_t length = 1;
};

// Calls `visit` with a zero of the tensor's element type.
template <typename Visit>
auto with_element_type(const ss_tensor_view& view, Visit visit) {
  switch (view.float_type) {
    case SS_F16:
      return visit(hwy::float16_t{});
    case SS_BF16:
      return visit(hwy::bfloat16_t{});
    case SS_F32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

template <typename T>
std::uint8_t non_finite_kinds(const void* data, std::int64_t count) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr Bits kInfinity = kExponentMask<T>;
  constexpr Bits kSign = hwy::SignMask<T>();
  Bits nan = 0;
  Bits plus = 0;
  Bits minus = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto bits = load<Bits>(data, i);
    nan |= static_cast<Bits>(static_cast<Bits>(bits & ~kSign) > kInfinity);
    plus |= static_cast<Bits>(bits == kInfinity);
    minus |= static_cast<Bits>(bits == (kInfinity | kSign));
  }
  return (nan * TensorUse::kHasNan) | (plus * TensorUse::kHasPlusInfinity) |
         (minus * TensorUse::kHasMinusInfinity);
}

std::uint8_t kinds_in_run(const ss_tensor_view& view, std::int64_t offset, std::int64_t count) {
  constexpr std::int64_t kFewestForSimd = 8;
  const void* data = static_cast<const std::byte*>(view.data) + (offset * element_bytes(view));
  if (count >= kFewestForSimd && !has_non_finite({data, static_cast<std::size_t>(count), float_type(view)}))
    return 0;
  return with_element_type(view, [&](auto zero) { return non_finite_kinds<decltype(zero)>(data, count); });
}

// The tensor is blocks of `active.size()` runs of `run_length` elements.
template <typename T>
void mark_active(const ss_tensor_view& view, std::int64_t run_length, std::span<std::uint8_t> active) {
  using Bits = hwy::MakeUnsigned<T>;
  const auto magnitude = [data = view.data](std::int64_t offset) {
    return static_cast<Bits>(load<Bits>(data, offset) & ~hwy::SignMask<T>());
  };
  const auto units = std::ssize(active);
  std::uint8_t* __restrict marks = active.data();
  for (std::int64_t block = 0; block < view.element_count; block += units * run_length) {
    if (run_length == 1) {
      for (std::int64_t unit = 0; unit < units; ++unit) marks[unit] |= magnitude(block + unit) != 0 ? 1 : 0;
    } else {
      for (std::int64_t unit = 0; unit < units; ++unit) {
        if (marks[unit] != 0) continue;
        Bits any = 0;
        for (std::int64_t i = 0; i < run_length; ++i) any |= magnitude(block + (unit * run_length) + i);
        marks[unit] = any != 0 ? 1 : 0;
      }
    }
    if (std::memchr(marks, 0, active.size()) == nullptr) return;
  }
}

}  // namespace

std::uint8_t scan_for_non_finite(const ss_tensor_view& view) {
  if (!readable(view) || view.dimensions > kMostDimensions) return 0;
  std::uint8_t kinds = 0;
  if (view.dense) {
    kinds = kinds_in_run(view, 0, view.element_count);
  } else if (view.element_count > 0) {
    const Runs runs(view);
    runs.for_each_offset([&](std::int64_t offset) { kinds |= kinds_in_run(view, offset, runs.length); },
                         runs.end - 1, 0);
  }
  return TensorUse::kScanned | kinds | (kinds != 0 ? TensorUse::kNonFinite : 0);
}

std::int64_t scan_cost(const ss_tensor_view& view) {
  if (view.dense || !readable(view) || view.dimensions > kMostDimensions) return view.element_count;
  const Runs runs(view);
  std::int64_t count = 1;
  for (int axis = runs.first; axis < runs.end; ++axis) count *= runs.axes[axis].count;
  return count * (runs.length + kCostOfRun);
}

bool find_active_units(const ss_tensor_view& view, int dimension, std::span<std::uint8_t> active) {
  if (!readable(view) || !view.dense || active.size() < 2) return false;
  with_element_type(view,
                    [&](auto zero) { mark_active<decltype(zero)>(view, view.strides[dimension], active); });
  return true;
}

}  // namespace stepscope
