// The summaries that the gradient views keep between snapshots. Use it from one thread at a time, and not
// from the GUI's: the first question about a metric reads all of its history, and later ones only what is
// new.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "model/analysis/gradients/parameter_outline.h"
#include "model/analysis/gradients/step_tree.h"

namespace stepscope {

struct ParameterRecord {
  const OutlineEntry* entry = nullptr;
  Tally run;            // Of every step.
  bool unused = false;  // It asks for a gradient and has never had one.
};

struct ParameterList {
  std::shared_ptr<const ParameterOutline> outline;  // The records point into it.
  std::vector<ParameterRecord> records;             // In the order of depth.

  bool ever_measured() const;
};

class GradientIndex {
 public:
  // Those that match the search. None if stopped; what was done by then is kept.
  std::optional<ParameterList> list(const Process& process, Metric metric, std::string_view search,
                                    const std::stop_token& stop);

  // Up to date, and valid until the next call. Null if stopped.
  const StepTree* tree(const Process& process, Metric metric, const std::vector<ParameterId>& parameters,
                       const std::stop_token& stop);

 private:
  struct KeptTree {
    StepTree tree;
    std::uint64_t last_use = 0;
  };

  void follow(const Process& process);
  void update_outline(const Process& process);
  std::optional<Tally> whole_run(const History& history, Metric metric, ParameterId parameter,
                                 const std::stop_token& stop);

  StreamId stream_{};
  std::pair<std::size_t, std::size_t> compaction_;
  std::shared_ptr<const Structure> structure_;
  std::size_t parameter_count_ = 0;
  std::shared_ptr<const ParameterOutline> outline_;
  std::map<std::pair<Metric, ParameterId>, StepTree> coarse_trees_;
  std::map<std::pair<Metric, std::vector<ParameterId>>, KeptTree> trees_;
  std::uint64_t uses_ = 0;
};

}  // namespace stepscope
