// How a process was recorded, in the words that the report and the window share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// Each as a percentage of what the steps after the opening ones would have taken without it.
struct Overhead {
  double own_percent = 0;
  double detail_percent = 0;
  double asked_percent = 0;
  std::int64_t sampling_period = 0;

  double percent() const { return own_percent + detail_percent + asked_percent; }
};

std::optional<Overhead> overhead_of(const History& history);            // None before the first light step.
std::string cost_text(double percent);                                  // "0.42%", "1.3%"
std::vector<std::string> overhead_sentences(const Overhead& overhead);  // Its parts, and what it leaves out.

DetailMode detail_level(const Process& process);  // The latest.

// "2 times, for 1.20 s in all; the 40 steps that ended meanwhile have no numbers". Empty if it never was.
std::string pauses_text(const History& history);
// How many steps before this one have no number. None if that has been forgotten.
std::optional<std::int64_t> unrecorded_steps_before(const History& history, const Step& step);

// "detailed: after a slow step", "light: phases and norms, no operators"
std::string step_detail_text(const Step& step);

// Whether totals over the whole run leave out some of its time.
bool is_sampled(const Process& process);
std::string sampled_remark(const Process& process);  // ", in sampled steps" or nothing, for a title.

}  // namespace stepscope
