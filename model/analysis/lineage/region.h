// Which bytes of its storage a tensor occupies.
#pragma once

#include <cstdint>
#include <vector>

#include "model/format/definitions.h"

namespace stepscope {

// Runs of adjacent bytes, repeated along some axes.
struct Footprint {
  struct Axis {
    std::int64_t stride_bytes = 0;
    std::int64_t count = 0;
    bool operator==(const Axis&) const = default;
  };

  // Without a spec or strides, it is taken to be the whole storage.
  explicit Footprint(const TensorSpec* spec);

  std::int64_t element_bytes = 0;  // 0 for the whole storage.
  std::int64_t run_bytes = 0;      // 0 without elements.
  std::int64_t extent_bytes = 0;   // From the first byte to past the last.
  std::vector<Axis> axes;          // By rising stride.
  bool operator==(const Footprint&) const = default;
};

struct Region {
  Region(const Footprint& shape, std::int64_t offset);  // In elements. The footprint must outlive the region.

  const Footprint* footprint;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

// Whether they share a byte. Exact, except that strides too intricate to settle quickly count as overlapping.
bool overlap(const Region& left, const Region& right);

// True only if `outer` is sure to hold every byte of `inner`.
bool covers(const Region& outer, const Region& inner);

}  // namespace stepscope
