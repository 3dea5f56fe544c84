#include "model/analysis/gradients/gradient_index.h"

#include <algorithm>
#include <utility>

namespace stepscope {
namespace {

constexpr std::int64_t kStepsPerCoarseLeaf = 1024;  // A correction costs at most this many readings again.
constexpr std::size_t kKeptTrees = 512;             // Well above the rows that a screen holds.

bool is_unused(const Tally& norms) {
  const auto idle = Tally::bit(Condition::None) | Tally::bit(Condition::Frozen);
  return norms.has(Condition::None) && !norms.has_value() && (norms.conditions & ~idle) == 0;
}

bool has_module_calls(const Process& process) {
  return std::ranges::any_of(process.lanes,
                             [](const auto& lane) { return lane.first.track == Track::Modules; });
}

}  // namespace

bool ParameterList::ever_measured() const {
  return std::ranges::any_of(records, [](const ParameterRecord& record) { return record.run.measured(); });
}

void GradientIndex::follow(const Process& process) {
  if (stream_ != process.stream) *this = {};
  stream_ = process.stream;
  // A tree that is not in use would keep the readings alive that were compacted.
  if (std::exchange(compaction_, compaction_of(process.history.steps)) ==
      compaction_of(process.history.steps))
    return;
  coarse_trees_.clear();
  trees_.clear();
}

void GradientIndex::update_outline(const Process& process) {
  const bool is_current = outline_ && structure_ == process.catalog.structure &&
                          parameter_count_ == process.history.gradients.size() &&
                          (outline_->in_call_order || !has_module_calls(process));
  if (is_current) return;
  outline_ = std::make_shared<ParameterOutline>(outline_parameters(process));
  structure_ = process.catalog.structure;
  parameter_count_ = process.history.gradients.size();
}

std::optional<Tally> GradientIndex::whole_run(const History& history, Metric metric, ParameterId parameter,
                                              const std::stop_token& stop) {
  StepTree& tree =
      coarse_trees_.try_emplace({metric, parameter}, metric, std::span(&parameter, 1), kStepsPerCoarseLeaf)
          .first->second;
  return tree.update(history, stop) ? std::optional(tree.whole()) : std::nullopt;
}

std::optional<ParameterList> GradientIndex::list(const Process& process, Metric metric,
                                                 std::string_view search, const std::stop_token& stop) {
  follow(process);
  update_outline(process);
  ParameterList list{outline_};
  for (const OutlineEntry& entry : outline_->entries) {
    if (!search.empty() && !matches_search(entry, search)) continue;
    const auto run = whole_run(process.history, metric, entry.id, stop);
    if (!run) return std::nullopt;
    ParameterRecord& record = list.records.emplace_back(ParameterRecord{&entry, *run});
    if (!run->has(Condition::None)) continue;
    const auto norms = whole_run(process.history, Metric::Norm, entry.id, stop);
    if (!norms) return std::nullopt;
    record.unused = is_unused(*norms);
    if (record.unused) record.run.call_none_unused();
  }
  return list;
}

const StepTree* GradientIndex::tree(const Process& process, Metric metric,
                                    const std::vector<ParameterId>& parameters, const std::stop_token& stop) {
  follow(process);
  auto found = trees_.find({metric, parameters});
  if (found == trees_.end()) {
    if (trees_.size() >= kKeptTrees)
      trees_.erase(
          std::ranges::min_element(trees_, {}, [](const auto& each) { return each.second.last_use; }));
    KeptTree fresh{{metric, parameters, StepTree::leaf_for_drawing(parameters.size())}};
    found = trees_.emplace(std::pair(metric, parameters), std::move(fresh)).first;
  }
  auto& [tree, last_use] = found->second;
  last_use = ++uses_;
  return tree.update(process.history, stop) ? &tree : nullptr;
}

}  // namespace stepscope
