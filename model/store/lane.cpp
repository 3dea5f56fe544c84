// A lane is a B-tree of chunks whose nodes are immutable: an insertion copies the path that it changes, so
// older copies of the lane share everything else. The nodes continue the chunks' summary trees upwards.
#include "model/store/lane.h"

#include <algorithm>
#include <iterator>

#include "model/store/span_chunk.h"

namespace stepscope {

struct LaneNode {
  SpanSummary summary;
  SpanOrder first;
  SpanOrder last;
  std::optional<SpanChunk> chunk;  // A leaf has this, and every other node children.
  std::vector<std::shared_ptr<const LaneNode>> children;
};

namespace {

using NodePtr = std::shared_ptr<const LaneNode>;
using Nodes = std::vector<NodePtr>;
using Spans = std::span<const SpanView>;
using Visitor = std::function<bool(const SpanView&)>;

// Smaller chunks absorb new neighbours. It bounds both the number of chunks and what one frame recopies.
constexpr std::size_t kSmallChunk = 256;

// Calls `take` with the fewest parts of equal size that have at most `limit` items each.
template <typename Item, typename Take>
void split_evenly(std::span<const Item> items, std::size_t limit, Take take) {
  for (std::size_t parts = (items.size() + limit - 1) / limit; parts > 0; --parts) {
    const std::size_t size = items.size() / parts;
    take(items.first(size));
    items = items.subspan(size);
  }
}

void append_leaves(Spans spans, Nodes& leaves, std::size_t largest = kLargestChunk) {
  split_evenly(spans, largest, [&](Spans part) {
    auto leaf = std::make_shared<LaneNode>();
    leaf->summary = leaf->chunk.emplace(part).summary();
    leaf->first = order_of(part.front());
    leaf->last = order_of(part.back());
    leaves.push_back(std::move(leaf));
  });
}

void append_parents(const Nodes& children, Nodes& parents) {
  split_evenly(std::span(children), kLaneFanOut, [&](std::span<const NodePtr> part) {
    auto parent = std::make_shared<LaneNode>();
    parent->summary = part.front()->summary;
    for (const NodePtr& child : part.subspan(1)) parent->summary.extend(child->summary);
    parent->first = part.front()->first;
    parent->last = part.back()->last;
    parent->children.assign(part.begin(), part.end());
    parents.push_back(std::move(parent));
  });
}

bool is_small_leaf(const LaneNode& node) { return node.chunk && node.chunk->size() < kSmallChunk; }

std::size_t count_before(Spans spans, const SpanOrder& order) {
  return std::ranges::lower_bound(spans, order, {}, order_of) - spans.begin();
}

void insert_in_leaf(const NodePtr& leaf, Spans spans, Nodes& result) {
  if (!is_small_leaf(*leaf)) {
    const std::size_t before = count_before(spans, leaf->first);
    if (before == count_before(spans, leaf->last)) {
      append_leaves(spans.first(before), result);
      result.push_back(leaf);
      append_leaves(spans.subspan(before), result);
      return;
    }
  }
  // Where a few spans landed more will, so the chunks there are kept cheap to copy.
  const std::size_t largest = std::min(2 * std::max(spans.size(), kSmallChunk), kLargestChunk);
  const SpanChunk& chunk = *leaf->chunk;
  std::vector<SpanView> merged;
  merged.reserve(chunk.size() + spans.size());
  for (std::size_t row = 0; row < chunk.size(); ++row) {
    const SpanView old = chunk[row];
    for (; !spans.empty() && order_of(spans.front()) < order_of(old); spans = spans.subspan(1)) {
      merged.push_back(spans.front());
    }
    merged.push_back(old);
  }
  merged.insert(merged.end(), spans.begin(), spans.end());
  append_leaves(merged, result, largest);
}

// Appends to `result` the nodes, all as high as `node`, that hold its spans and the new ones.
void insert_in(const NodePtr& node, Spans spans, Nodes& result) {
  if (spans.empty()) return result.push_back(node);
  if (node->chunk) return insert_in_leaf(node, spans, result);

  Nodes children;
  for (std::size_t i = 0; i + 1 < node->children.size(); ++i) {
    const NodePtr& child = node->children[i];
    const LaneNode& next = *node->children[i + 1];
    // What falls between two chunks joins the one that is small.
    const bool next_takes_gap = is_small_leaf(next) && !is_small_leaf(*child);
    const std::size_t share = count_before(spans, next_takes_gap ? child->last : next.first);
    insert_in(child, spans.first(share), children);
    spans = spans.subspan(share);
  }
  insert_in(node->children.back(), spans, children);
  append_parents(children, result);
}

void collect(const LaneNode& node, CellCollector& collector) {
  if (node.chunk) return node.chunk->collect(collector);
  if (collector.offer(node.summary)) return;
  for (const NodePtr& child : node.children) collect(*child, collector);
}

bool visit_spans(const LaneNode& node, TimeRange range, bool reversed, const Visitor& visit) {
  if (std::get<0>(node.last) < range.begin_ns || std::get<0>(node.first) >= range.end_ns) return true;
  const std::size_t begin = node.chunk ? node.chunk->first_row_from(range.begin_ns) : 0;
  const std::size_t end = node.chunk ? node.chunk->first_row_from(range.end_ns) : node.children.size();
  for (std::size_t i = begin; i < end; ++i) {
    const std::size_t at = reversed ? begin + end - 1 - i : i;
    const bool go_on =
        node.chunk ? visit((*node.chunk)[at]) : visit_spans(*node.children[at], range, reversed, visit);
    if (!go_on) return false;
  }
  return true;
}

std::size_t count_chunks(const LaneNode& node) {
  std::size_t count = node.chunk ? 1 : 0;
  for (const NodePtr& child : node.children) count += count_chunks(*child);
  return count;
}

std::size_t count_bytes(const LaneNode& node) {
  std::size_t bytes = sizeof node + (node.chunk ? node.chunk->memory_bytes() : 0);
  for (const NodePtr& child : node.children) bytes += sizeof child + count_bytes(*child);
  return bytes;
}

void gather_leaves(const NodePtr& node, Nodes& leaves) {
  if (node->chunk) leaves.push_back(node);
  for (const NodePtr& child : node->children) gather_leaves(child, leaves);
}

NodePtr root_over(Nodes level) {
  while (level.size() > 1) {
    Nodes parents;
    append_parents(level, parents);
    level = std::move(parents);
  }
  return level.empty() ? nullptr : level.front();
}

}  // namespace

std::size_t Lane::memory_bytes() const { return root_ ? count_bytes(*root_) : 0; }

Lane Lane::joined(std::span<const Lane* const> parts) {
  if (parts.size() == 1) return *parts.front();
  Nodes leaves;
  for (const Lane* part : parts) {
    if (part->root_) gather_leaves(part->root_, leaves);
  }
  const auto first_of = [](const NodePtr& leaf) -> const SpanOrder& { return leaf->first; };
  if (!std::ranges::is_sorted(leaves, {}, first_of)) std::ranges::sort(leaves, {}, first_of);
  Nodes apart;
  std::vector<SpanView> overlapping;
  for (const NodePtr& leaf : leaves) {
    if (apart.empty() || apart.back()->last < leaf->first) {
      apart.push_back(leaf);
      continue;
    }
    for (std::size_t row = 0; row < leaf->chunk->size(); ++row) overlapping.push_back((*leaf->chunk)[row]);
  }
  Lane lane;
  lane.root_ = root_over(std::move(apart));
  lane.insert(std::move(overlapping));
  return lane;
}

std::uint64_t Lane::span_count() const { return root_ ? root_->summary.cell.count : 0; }

std::size_t Lane::chunk_count() const { return root_ ? count_chunks(*root_) : 0; }

std::size_t Lane::query(TimeRange range, std::int64_t pixel_ns, std::vector<LaneCell>& cells) const {
  CellCollector collector(range, pixel_ns, cells);
  if (root_) collect(*root_, collector);
  return collector.offers();
}

std::optional<SpanView> Lane::span_at(std::int64_t time_ns, std::int64_t tolerance_ns) const {
  time_ns = clamp_time(time_ns);
  std::optional<SpanView> nearest;
  std::int64_t nearest_ns = tolerance_ns;
  const auto consider = [&](const SpanView& view) {
    const std::int64_t distance_ns =
        std::max({view.span.begin_ns - time_ns, time_ns - view.span.end_ns, std::int64_t{0}});
    if (distance_ns <= nearest_ns) {
      nearest = view;
      nearest_ns = distance_ns;
    }
    return false;
  };
  for_each({time_ns + 1, kAllTime.end_ns}, consider);
  for_each_reversed({kAllTime.begin_ns, time_ns + 1}, consider);
  return nearest;
}

void Lane::for_each(TimeRange range, const Visitor& visit) const {
  if (root_) visit_spans(*root_, range, false, visit);
}

void Lane::for_each_reversed(TimeRange range, const Visitor& visit) const {
  if (root_) visit_spans(*root_, range, true, visit);
}

void Lane::insert(std::vector<SpanView> spans) {
  if (spans.empty()) return;
  if (!std::ranges::is_sorted(spans, {}, order_of)) std::ranges::sort(spans, {}, order_of);
  Nodes level;
  if (root_) {
    insert_in(root_, spans, level);
  } else {
    append_leaves(spans, level);
  }
  root_ = root_over(std::move(level));
}

}  // namespace stepscope
