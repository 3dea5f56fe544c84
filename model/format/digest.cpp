#include "model/format/digest.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stepscope {
namespace {

template <typename Entry, typename Key>
const Entry* find_sorted(const std::vector<Entry>& entries, Key Entry::* field, Key key) {
  const auto found = std::ranges::lower_bound(entries, key, {}, field);
  return found != entries.end() && (*found).*field == key ? &*found : nullptr;
}

template <typename Entry, typename Key, typename Add>
void merge_sorted(std::vector<Entry>& entries, const std::vector<Entry>& others, Key Entry::* field,
                  Add add) {
  const std::size_t known = entries.size();
  std::size_t at = 0;
  for (const Entry& other : others) {
    while (at < known && entries[at].*field < other.*field) ++at;
    if (at < known && entries[at].*field == other.*field) {
      add(entries[at], other);
    } else {
      entries.push_back(other);
    }
  }
  if (entries.size() == known) return;
  std::ranges::sort(entries, {}, field);
  entries.shrink_to_fit();
}

// A damaged capture may claim any sum.
void add_wrapping(std::int64_t& sum, std::int64_t amount) {
  sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + static_cast<std::uint64_t>(amount));
}

}  // namespace

void ValueDigest::add(std::int64_t step, double value) {
  add(std::isfinite(value) ? ValueDigest{1, value, value, value, step, step}
                           : ValueDigest{.non_finite = 1, .first_non_finite_step = step});
}

void ValueDigest::add(const ValueDigest& other) {
  if (other.non_finite > 0 && (non_finite == 0 || other.first_non_finite_step < first_non_finite_step))
    first_non_finite_step = other.first_non_finite_step;
  non_finite += other.non_finite;
  if (other.count == 0) return;
  count += other.count;
  sum += other.sum;
  if (other.minimum < minimum || (other.minimum == minimum && other.minimum_step < minimum_step)) {
    minimum = other.minimum;
    minimum_step = other.minimum_step;
  }
  if (other.maximum > maximum || (other.maximum == maximum && other.maximum_step < maximum_step)) {
    maximum = other.maximum;
    maximum_step = other.maximum_step;
  }
}

void GradientDigest::add(const GradientDigest& other) {
  flags |= other.flags;
  if (other.norm.has_value()) elements = !norm.has_value() || elements == other.elements ? other.elements : 0;
  norm.add(other.norm);
}

const GradientDigest* Digest::gradient_of(ParameterId parameter) const {
  return find_sorted(gradients, &GradientDigest::parameter, parameter);
}

const ValueDigest* Digest::logged_as(StringId name) const {
  const LoggedDigest* found = find_sorted(logged, &LoggedDigest::name, name);
  return found != nullptr ? &found->value : nullptr;
}

const DeviceDigest* Digest::memory_of(std::int32_t device) const {
  return find_sorted(devices, &DeviceDigest::device, device);
}

void Digest::add(const Digest& later) {
  if (step_count() == 0) {
    *this = later;
    return;
  }
  end_step = later.end_step;
  end_ns = later.end_ns;
  skipped_steps += later.skipped_steps;
  detailed_steps += later.detailed_steps;
  for (std::size_t phase = 0; phase < phase_ns.size(); ++phase)
    add_wrapping(phase_ns[phase], later.phase_ns[phase]);
  add_wrapping(gradient_pass_ns, later.gradient_pass_ns);
  add_wrapping(collective_ns, later.collective_ns);
  if (later.duration_ns.maximum > duration_ns.maximum) slowest_phase_ns = later.slowest_phase_ns;
  for (const auto field : kStepValues) (this->*field).add(later.*field);
  merge_sorted(gradients, later.gradients, &GradientDigest::parameter,
               [](GradientDigest& sum, const GradientDigest& more) { sum.add(more); });
  merge_sorted(logged, later.logged, &LoggedDigest::name,
               [](LoggedDigest& sum, const LoggedDigest& more) { sum.value.add(more.value); });
  merge_sorted(devices, later.devices, &DeviceDigest::device,
               [](DeviceDigest& sum, const DeviceDigest& more) {
                 sum.allocated_bytes.add(more.allocated_bytes);
                 sum.peak_allocated_bytes.add(more.peak_allocated_bytes);
                 sum.reserved_bytes.add(more.reserved_bytes);
               });
}

}  // namespace stepscope
