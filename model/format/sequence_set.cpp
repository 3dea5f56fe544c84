#include "model/format/sequence_set.h"

#include <algorithm>
#include <iterator>

namespace stepscope {

void SequenceSet::insert(std::uint64_t begin, std::uint64_t end) {
  if (begin >= end) return;
  auto range = ranges_.upper_bound(begin);
  if (range != ranges_.begin() && std::prev(range)->second >= begin) --range;
  while (range != ranges_.end() && range->first <= end) {
    begin = std::min(begin, range->first);
    end = std::max(end, range->second);
    range = ranges_.erase(range);
  }
  ranges_.emplace_hint(range, begin, end);
}

std::uint64_t SequenceSet::first_missing(std::uint64_t from) const {
  const auto after = ranges_.upper_bound(from);
  return after == ranges_.begin() ? from : std::max(from, std::prev(after)->second);
}

std::uint64_t SequenceSet::size() const {
  std::uint64_t total = 0;
  for (const auto& [begin, end] : ranges_) total += end - begin;
  return total;
}

}  // namespace stepscope
