// Where steps end. The recorder uses it to switch detail and the store to number steps, so captures hold
// only raw marks and the rule can improve later.
#pragma once

#include <cstdint>
#include <optional>
#include <set>

#include "model/format/summary.h"

namespace stepscope {

struct StepEnd {
  // The mark's own time, or an earlier one when the end shows only in hindsight.
  std::int64_t time_ns = 0;
  // The steps inferred until now were all part of this one, as shows at the first step() call.
  bool replaces_inferred = false;
};

class StepRule {
 public:
  // Takes every mark of a stream in order.
  std::optional<StepEnd> observe(const Mark& mark);

 private:
  std::optional<StepEnd> begin_optimizer(OptimizerId optimizer);
  std::optional<StepEnd> finish_optimizer(OptimizerId optimizer, std::int64_t time_ns);
  std::optional<StepEnd> end_if_all_stepped(std::int64_t time_ns);
  std::optional<StepEnd> notice_update(const Mark& mark);
  void resume(bool is_another_step);
  std::optional<StepEnd> stop();
  StepEnd end_step(std::int64_t time_ns);

  std::set<OptimizerId> in_use_;
  std::set<OptimizerId> stepped_;
  OptimizerId running_{};
  std::int64_t last_optimizer_end_ns_ = 0;
  std::optional<std::int64_t> last_backward_end_ns_;  // Of the open step.
  std::optional<std::int64_t> written_ns_;            // These two: since then.
  bool cleared_ = false;
  bool in_backward_ = false;
  bool stepped_from_hook_ = false;
  bool optimizer_seen_ = false;
  int ends_before_optimizer_seen_ = 0;
  bool user_marks_steps_ = false;
  bool paused_ = false;
};

}  // namespace stepscope
