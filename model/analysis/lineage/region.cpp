#include "model/analysis/lineage/region.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>
#include <span>

namespace stepscope {
namespace {

using Axis = Footprint::Axis;

// Beyond any real storage, and low enough that sums of a few never overflow.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 58;
constexpr int kMaxTrials = 10'000;

// The first number in a dtype's name is its bits: "bf16", "c64", "f8e4m3fn".
std::int64_t bytes_per_element(std::string_view dtype) {
  dtype.remove_prefix(std::min(dtype.size(), dtype.find_first_of("0123456789")));
  int bits = 0;
  std::from_chars(dtype.data(), dtype.data() + dtype.size(), bits);
  return std::clamp(bits / 8, 1, 16);
}

std::optional<std::int64_t> product(std::int64_t left, std::int64_t right) {
  std::int64_t result = 0;
  if (left < 0 || right < 0 || __builtin_mul_overflow(left, right, &result) || result > kMaxBytes) return {};
  return result;
}

// False if the spec cannot be that of a real tensor.
bool measure(const TensorSpec& spec, Footprint& footprint) {
  footprint.element_bytes = bytes_per_element(spec.dtype);
  if (std::ranges::count(spec.sizes, 0) > 0) return true;
  footprint.run_bytes = footprint.extent_bytes = footprint.element_bytes;
  std::vector<Axis>& axes = footprint.axes;
  for (std::size_t i = 0; i < spec.sizes.size(); ++i) {
    const auto stride = product(spec.strides[i], footprint.element_bytes);
    const auto reach = stride && spec.sizes[i] > 0 ? product(*stride, spec.sizes[i] - 1) : std::nullopt;
    if (!reach) return false;
    footprint.extent_bytes += *reach;
    if (footprint.extent_bytes > kMaxBytes) return false;
    if (*reach > 0) axes.push_back({*stride, spec.sizes[i]});
  }
  std::ranges::sort(axes, {}, &Axis::stride_bytes);
  while (!axes.empty() && axes.front().stride_bytes <= footprint.run_bytes) {
    footprint.run_bytes += axes.front().stride_bytes * (axes.front().count - 1);
    axes.erase(axes.begin());
  }
  return true;
}

// Whether steps along the axes, and up to `slack` single bytes, can add up to `distance`.
bool can_reach(std::span<const Axis> axes, std::int64_t slack, std::int64_t distance, int& trials) {
  if (axes.empty()) return distance >= 0 && distance <= slack;
  std::int64_t divisor = 0;
  std::int64_t reach = slack;
  for (const Axis& axis : axes) {
    divisor = std::gcd(divisor, axis.stride_bytes);
    reach += axis.stride_bytes * (axis.count - 1);
  }
  if (distance > reach || distance % divisor > slack) return false;

  const auto [stride, count] = axes.back();
  const std::int64_t reach_of_rest = reach - (stride * (count - 1));
  for (std::int64_t steps = std::min(count - 1, distance / stride);
       steps >= 0 && distance - (steps * stride) <= reach_of_rest; --steps) {
    if (++trials > kMaxTrials) return true;
    if (can_reach(axes.first(axes.size() - 1), slack, distance - (steps * stride), trials)) return true;
  }
  return false;
}

std::vector<Axis> joined(const std::vector<Axis>& left, const std::vector<Axis>& right) {
  std::vector<Axis> axes = left;
  for (const Axis& axis : right) {
    const auto place = std::ranges::lower_bound(axes, axis.stride_bytes, {}, &Axis::stride_bytes);
    if (place != axes.end() && place->stride_bytes == axis.stride_bytes) {
      place->count += axis.count - 1;
    } else {
      axes.insert(place, axis);
    }
  }
  return axes;
}

}  // namespace

Footprint::Footprint(const TensorSpec* spec) {
  const bool is_strided = spec != nullptr && spec->has_shape && spec->strides.size() == spec->sizes.size();
  if (is_strided && measure(*spec, *this)) return;
  element_bytes = 0;
  run_bytes = extent_bytes = kMaxBytes;
  axes.clear();
}

Region::Region(const Footprint& shape, std::int64_t offset)
    : footprint(&shape),
      begin(product(offset, shape.element_bytes).value_or(0)),
      end(begin + shape.extent_bytes) {}

// A byte is shared when a walk up from left's first byte meets a walk down from right's last.
bool overlap(const Region& left, const Region& right) {
  if (std::max(left.begin, right.begin) >= std::min(left.end, right.end)) return false;
  if (left.begin == right.begin) return true;
  int trials = 0;
  return can_reach(joined(left.footprint->axes, right.footprint->axes),
                   left.footprint->run_bytes + right.footprint->run_bytes - 2, right.end - 1 - left.begin,
                   trials);
}

bool covers(const Region& outer, const Region& inner) {
  if (outer.begin > inner.begin || outer.end < inner.end) return false;
  const Footprint& shape = *outer.footprint;
  return shape.axes.empty() || shape == *inner.footprint;
}

}  // namespace stepscope
