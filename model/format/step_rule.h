// Where steps end. The recorder uses it to switch detail and the store to number steps, so captures hold
// only raw marks and the rule can improve later.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "model/format/summary.h"

namespace stepscope {

struct StepEnd {
  // The mark's own time, or an earlier one when the end shows only in hindsight.
  std::int64_t time_ns = 0;
  // The steps inferred until now were all part of this one, as shows at the first step() call.
  bool replaces_inferred = false;
};

// What the rule remembers, for going on where the earlier marks are gone.
struct StepRuleState {
  std::set<OptimizerId> in_use;
  std::set<OptimizerId> stepped;
  OptimizerId running{};
  std::int64_t last_optimizer_end_ns = 0;
  std::optional<std::int64_t> last_backward_end_ns;  // Of the open step.
  std::optional<std::int64_t> written_ns;            // These two: since then.
  bool cleared = false;
  bool in_backward = false;
  bool stepped_from_hook = false;
  bool optimizer_seen = false;
  int ends_before_optimizer_seen = 0;
  bool user_marks_steps = false;
  bool paused = false;
  bool operator==(const StepRuleState&) const = default;
};

class StepRule {
 public:
  StepRule() = default;
  explicit StepRule(StepRuleState state) : state_(std::move(state)) {}
  const StepRuleState& state() const { return state_; }

  // Takes every mark of a stream in order.
  std::optional<StepEnd> observe(const Mark& mark);
  // The earliest time at which a later mark may yet show that the open step ended.
  std::optional<std::int64_t> earliest_end_ns() const;

 private:
  std::optional<StepEnd> begin_optimizer(OptimizerId optimizer);
  std::optional<StepEnd> finish_optimizer(OptimizerId optimizer, std::int64_t time_ns);
  std::optional<StepEnd> end_if_all_stepped(std::int64_t time_ns);
  std::optional<StepEnd> notice_update(const Mark& mark);
  void resume(bool is_another_step);
  std::optional<StepEnd> stop();
  StepEnd end_step(std::int64_t time_ns);

  StepRuleState state_;
};

}  // namespace stepscope
