#include "model/analysis/gradients/step_tree.h"

#include <algorithm>
#include <bit>

namespace stepscope {
namespace {

Tally merged(const std::vector<Tally>& nodes, std::size_t first, std::size_t count) {
  Tally tally;
  for (std::size_t index = first; index < std::min(first + count, nodes.size()); ++index)
    tally.add(nodes[index]);
  return tally;
}

}  // namespace

StepTree::StepTree(Metric metric, std::span<const ParameterId> parameters, std::int64_t steps_per_leaf)
    : metric_(metric), steps_per_leaf_(steps_per_leaf) {
  members_.reserve(parameters.size());
  for (const ParameterId parameter : parameters) members_.push_back({parameter});
}

std::int64_t StepTree::leaf_for_drawing(std::size_t parameter_count) {
  constexpr std::size_t kReadingsPerLeaf = 128;
  return static_cast<std::int64_t>(
      std::bit_floor(std::max<std::size_t>(1, kReadingsPerLeaf / std::max<std::size_t>(1, parameter_count))));
}

std::size_t StepTree::leaf_of(std::int64_t step) const {
  return static_cast<std::size_t>(std::max<std::int64_t>(0, step - origin_step_) / steps_per_leaf_);
}

Tally StepTree::whole() const {
  Tally tally = earlier_;
  if (!levels_.back().empty()) tally.add(levels_.back().front());
  return tally;
}

void StepTree::start_afresh(const History& history) {
  compaction_ = compaction_of(history.steps);
  origin_step_ = history.steps.latest_stretch_begin() / steps_per_leaf_ * steps_per_leaf_;
  levels_.assign(1, {});
  summarised_leaves_ = 0;
  earlier_ = {};
  for (auto& [parameter, readings, added] : members_) {
    readings = Readings(history, metric_, parameter);
    added = readings.first_index_at(origin_step_);
    for (std::size_t index = 0; index < added; ++index) earlier_.add(readings.tally_at(history, index));
    for (const CompactedSteps& bucket : history.steps.compacted())
      earlier_.add(tally_of(bucket, metric_, parameter));
  }
}

// A tally cannot give back what it has taken, so the leaves from a corrected reading on start afresh.
void StepTree::take_new_readings(const History& history) {
  std::vector<Tally>& leaves = levels_.front();
  std::size_t valid_leaves = leaves.size();
  for (Member& member : members_) {
    Readings now(history, metric_, member.parameter);
    if (const std::size_t shared = now.shared_prefix(member.readings); shared < member.added) {
      if (member.readings.step_of(shared) < origin_step_) return start_afresh(history);
      valid_leaves = std::min(valid_leaves, leaf_of(member.readings.step_of(shared)));
      member.added = shared;
    }
    member.readings = std::move(now);
  }
  if (valid_leaves == leaves.size()) return;
  leaves.resize(valid_leaves);
  summarised_leaves_ = std::min(summarised_leaves_, valid_leaves);
  const std::int64_t first_step = origin_step_ + (static_cast<std::int64_t>(valid_leaves) * steps_per_leaf_);
  for (Member& member : members_)
    member.added = std::min(member.added, member.readings.first_index_at(first_step));
}

bool StepTree::update(const History& history, const std::stop_token& stop) {
  if (compaction_ != compaction_of(history.steps)) start_afresh(history);
  take_new_readings(history);
  std::vector<Tally>& leaves = levels_.front();
  for (auto& [parameter, readings, added] : members_) {
    if (stop.stop_requested()) return false;
    for (; added < readings.size() && readings.step_of(added) < origin_step_; ++added)
      earlier_.add(readings.tally_at(history, added));
    if (added == readings.size()) continue;
    const auto last_leaf = leaf_of(readings.step_of(readings.size() - 1));
    leaves.resize(std::max(leaves.size(), last_leaf + 1));
    summarised_leaves_ = std::min(summarised_leaves_, leaf_of(readings.step_of(added)));
    readings.add_to(leaves, origin_step_, steps_per_leaf_, added, history);
    added = readings.size();
  }
  summarise();
  return true;
}

void StepTree::summarise() {
  std::size_t level = 0;
  for (std::size_t first = summarised_leaves_ / kFanOut; levels_[level].size() > 1; first /= kFanOut) {
    if (++level == levels_.size()) levels_.emplace_back();
    const std::vector<Tally>& children = levels_[level - 1];
    std::vector<Tally>& parents = levels_[level];
    parents.resize(std::min(first, parents.size()));
    while (parents.size() * kFanOut < children.size())
      parents.push_back(merged(children, parents.size() * kFanOut, kFanOut));
  }
  levels_.resize(level + 1);
  summarised_leaves_ = levels_.front().size();
}

Tally StepTree::of_leaves(std::size_t begin, std::size_t end) const {
  Tally tally;
  end = std::min(end, levels_.front().size());
  for (std::size_t level = 0; begin < end; ++level, begin /= kFanOut, end /= kFanOut) {
    const std::vector<Tally>& nodes = levels_[level];
    for (; begin < end && begin % kFanOut != 0; ++begin) tally.add(nodes[begin]);
    while (begin < end && end % kFanOut != 0) tally.add(nodes[--end]);
  }
  return tally;
}

std::vector<Tally> StepTree::reduce(const History& history, std::int64_t first_step, std::int64_t width,
                                    std::int64_t count) const {
  std::vector<Tally> cells(count);
  const std::int64_t end_step = first_step + (count * width);
  // These are read from the logs.
  const std::int64_t direct =
      width < steps_per_leaf_
          ? count
          : std::clamp<std::int64_t>((origin_step_ - first_step + width - 1) / width, 0, count);
  for (const auto& [parameter, readings, added] : members_) {
    if (direct > 0)
      readings.add_to(std::span(cells).first(direct), first_step, width, readings.first_index_at(first_step),
                      history);
  }
  for (std::int64_t cell = direct; cell < count; ++cell)
    cells[cell] = of_leaves(leaf_of(first_step + (cell * width)), leaf_of(first_step + ((cell + 1) * width)));
  for (const CompactedSteps& bucket : history.steps.compacted_in(first_step, end_step)) {
    Tally tally;
    for (const Member& member : members_) tally.add(tally_of(bucket, metric_, member.parameter));
    const std::int64_t last = (std::min(bucket.end_step, end_step) - 1 - first_step) / width;
    for (std::int64_t cell = std::max<std::int64_t>(0, bucket.first_step - first_step) / width; cell <= last;
         ++cell)
      cells[cell].add(tally);
  }
  return cells;
}

}  // namespace stepscope
