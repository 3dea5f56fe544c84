#include "model/store/ingest/shard_sums.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <vector>

#include "model/store/time_range.h"

namespace stepscope {
namespace {

constexpr std::int64_t kMostBins = 4096;  // More than a double has exponents.

void add_statistics(Statistics& total, const Statistics& part) {
  add_saturating(total.count, part.count);
  add_saturating(total.nans, part.nans);
  add_saturating(total.infinities, part.infinities);
  total.sum_squares += part.sum_squares;
  if (!total.full || !part.full) {
    total = {total.count, total.nans, total.infinities, total.sum_squares};
    return;
  }
  add_saturating(total.zeros, part.zeros);
  total.sum += part.sum;
  total.minimum = std::min(total.minimum, part.minimum);
  total.maximum = std::max(total.maximum, part.maximum);
}

std::optional<Histogram> sum_of(const Histogram& left, const Histogram& right) {
  if (left.counts.empty()) return right;
  if (right.counts.empty()) return left;
  const std::int32_t first = std::min(left.first_exponent, right.first_exponent);
  const std::int64_t end = std::max(left.first_exponent + std::ssize(left.counts),
                                    right.first_exponent + std::ssize(right.counts));
  if (left.unit != right.unit || end - first > kMostBins) return std::nullopt;
  Histogram sum{first, left.unit, std::vector<std::uint64_t>(end - first)};
  for (const Histogram* part : {&left, &right}) {
    for (std::size_t bin = 0; bin < part->counts.size(); ++bin)
      add_saturating(sum.counts[part->first_exponent - first + bin], part->counts[bin]);
  }
  return sum;
}

}  // namespace

void ShardSums::add(const GradientRow& shard) {
  if (shards++ == 0) {
    statistics = shard.statistics;
    histogram = shard.histogram;
    return;
  }
  add_statistics(statistics, shard.statistics);
  histogram = histogram && shard.histogram ? sum_of(*histogram, *shard.histogram) : std::nullopt;
}

}  // namespace stepscope
