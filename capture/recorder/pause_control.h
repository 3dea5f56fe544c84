// Counts the steps of a pause, and holds a viewer's wish to begin or end one until its step has come.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "model/format/commands.h"
#include "model/format/step_rule.h"

namespace stepscope {

class PauseControl {
 public:
  void wish(const PauseRecording& pause) {
    pause_at_step_ = pause.first_step;
    resume_after_steps_.reset();
  }
  void wish(const ResumeRecording& resume) {
    resume_after_steps_ = resume.unrecorded_steps;
    pause_at_step_.reset();
  }
  bool is_pause_due(std::int64_t next_step) const { return pause_at_step_ && next_step >= *pause_at_step_; }
  bool is_resume_due() const { return resume_after_steps_ && unrecorded_steps_ >= *resume_after_steps_; }
  bool wants_pause() const { return pause_at_step_.has_value(); }
  bool wants_resume() const { return resume_after_steps_.has_value(); }

  // `rule` has seen the recorded marks. It must see no others, to number the steps as a reader will.
  void begin(const StepRule& rule) {
    rule_ = rule;
    steps_in_pause_ = 0;
    pause_at_step_.reset();
    resume_after_steps_.reset();
  }
  void end() { resume_after_steps_.reset(); }

  std::optional<StepEnd> observe(const Mark& mark) {
    const std::optional<StepEnd> end = rule_.observe(mark);
    steps_in_pause_ += end ? 1 : 0;
    unrecorded_steps_ += end ? 1 : 0;
    return end;
  }

  std::uint32_t steps_in_pause() const { return std::min<std::int64_t>(steps_in_pause_, UINT32_MAX); }

 private:
  StepRule rule_;
  std::int64_t steps_in_pause_ = 0;
  std::int64_t unrecorded_steps_ = 0;
  std::optional<std::int64_t> pause_at_step_;
  std::optional<std::int64_t> resume_after_steps_;
};

}  // namespace stepscope
