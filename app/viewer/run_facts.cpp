#include "app/viewer/run_facts.h"

#include <QStringList>

#include <algorithm>

#include "model/analysis/inventory.h"
#include "model/analysis/recording_facts.h"
#include "model/store/recording_state.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kEnoughSamples = 3;

std::int64_t median(std::vector<std::int64_t> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  if (values.size() % 2 == 1) return *middle;
  return (*std::max_element(values.begin(), middle) + *middle) / 2;
}

void add_overhead(const History& history, RunFacts& facts) {
  std::vector<std::int64_t> detailed_ns;
  std::vector<std::int64_t> sampled_ns;  // Detailed steps that lie among light ones.
  std::vector<std::int64_t> light_ns;
  double total_ns = 0;
  double gradient_pass_ns = 0;
  for (const Step& step : history.steps.exact()) {
    if (step.detail == StepDetail::Full) detailed_ns.push_back(step.time.duration_ns());
    if (step.detail == StepDetail::Full && !light_ns.empty()) sampled_ns.push_back(step.time.duration_ns());
    if (step.detail == StepDetail::Light) light_ns.push_back(step.time.duration_ns());
    total_ns += static_cast<double>(step.time.duration_ns());
    gradient_pass_ns += static_cast<double>(step.gradient_pass_ns);
  }
  facts.detail = count_cell(detailed_step_count(history)).text + " detailed";
  QStringList parts;
  QStringList explanations;
  if (gradient_pass_ns > 0 && total_ns > 0) {
    const double percent = 100 * gradient_pass_ns / total_ns;
    parts << QString("gradient pass %1%").arg(percent, 0, 'f', percent < 1 ? 2 : 1);
    explanations << "Gradient pass: the share of all step time that reading the gradients took.";
  }
  if (!detailed_ns.empty() && !light_ns.empty()) {
    // The opening steps ran at another time than the light ones, so they serve only until there are better.
    const bool interleaved = sampled_ns.size() >= kEnoughSamples;
    const std::int64_t detailed = median(interleaved ? sampled_ns : detailed_ns);
    const std::int64_t light = std::max<std::int64_t>(1, median(light_ns));
    const double ratio = static_cast<double>(detailed) / static_cast<double>(light);
    parts << QStringLiteral("detailed step %1× light").arg(ratio, 0, 'f', 2);
    explanations << "The median detailed step took " + duration_cell(detailed).text +
                        ", the median light one " + duration_cell(light).text +
                        (interleaved ? ", over the part of the run where they alternate."
                                     : ". Warm-up and changes of load are part of that.");
  }
  if (!parts.isEmpty()) facts.overhead = "Overhead: " + parts.join(", ");
  facts.overhead_tooltip = explanations.join('\n');
}

// The recorder's own account, which it keeps once there are light steps.
void add_measured_overhead(const Overhead& overhead, RunFacts& facts) {
  facts.overhead = "Overhead " + display_text(cost_text(overhead.percent()));
  QStringList lines;
  for (const std::string& sentence : overhead_sentences(overhead)) lines << display_text(sentence);
  facts.overhead_tooltip = lines.join('\n');
}

void add_pauses(const History& history, RunFacts& facts) {
  const RecordingState& state = recording_state(history);
  if (state.pause_count == 0) return;
  facts.step_remark = "\nThe recording was paused " + display_text(pauses_text(history)) + '.';
  if (state.unrecorded_steps() > 0)
    facts.step += QStringLiteral(" · %1 not recorded").arg(count_cell(state.unrecorded_steps()).text);
}

}  // namespace

RunFacts run_facts(const ViewState& state) {
  RunFacts facts;
  if (!state.process) return facts;
  const History& history = state.process->history;
  const QString steps = count_of(history.steps.size(), "step");
  facts.step =
      state.selected_step() ? QStringLiteral("Step %1 · ").arg(*state.selection.step) + steps : steps;
  if (state.process->info.trace) return facts;  // It has no light steps, and does not say what it lost.
  add_overhead(history, facts);
  if (const auto overhead = overhead_of(history)) add_measured_overhead(*overhead, facts);
  add_pauses(history, facts);
  std::uint64_t dropped = 0;
  for (const Drop& drop : history.drops) dropped += drop.spans + drop.other_records;
  facts.dropped = count_cell(dropped).text + " dropped";
  facts.any_dropped = dropped > 0;
  return facts;
}

}  // namespace stepscope
