#include "widgets/shared/memory_text.h"

#include <algorithm>
#include <cmath>

#include "model/analysis/units.h"

namespace stepscope {

QString bytes_label(std::uint64_t bytes) { return QString::fromStdString(bytes_text(bytes)); }

QString category_label(MemoryCategory category) { return display_text(category_name(category)); }

QString stretch_name(const Process& process, const StepMemory& step) {
  const std::int64_t finished = std::ssize(process.history.steps);
  if (step.step >= 0 && step.step < finished) return QStringLiteral("Step %1").arg(step.step);
  if (finished == 0) return QStringLiteral("The recording");
  return step.step < 0 ? QStringLiteral("Set-up") : QStringLiteral("After step %1").arg(finished - 1);
}

TooltipTable step_bytes_tooltip(const History& history, std::int64_t step) {
  const Step& facts = history.steps[step];
  TooltipTable table(QStringLiteral("Step %1").arg(step));
  if (facts.peak_bytes) table.row(QStringLiteral("peak"), bytes_label(*facts.peak_bytes));
  if (facts.live_bytes) table.row(QStringLiteral("alive at its end"), bytes_label(*facts.live_bytes));
  return table;
}

std::uint64_t whole_bytes(double bytes) {
  return bytes > 0 ? static_cast<std::uint64_t>(std::min(std::round(bytes), 1e19)) : 0;
}

std::uint64_t round_up_bytes(std::uint64_t bytes) {
  const auto exact = static_cast<double>(std::max<std::uint64_t>(bytes, 2));
  const double unit = std::pow(1024.0, std::floor(std::log2(exact) / 10));
  const double decade = unit * std::pow(10.0, std::floor(std::log10(exact / unit)));
  for (const double factor : {1.0, 1.2, 1.6, 2.0, 2.4, 3.0, 4.0, 5.0, 6.0, 8.0}) {
    if (factor * decade >= exact) return whole_bytes(std::min(factor * decade, 1024 * unit));
  }
  return whole_bytes(10 * decade);
}

std::optional<std::uint64_t> growth_per_step(const ProcessMemory& memory) {
  const std::uint64_t rate = whole_bytes(memory.growth.bytes_per_step());
  return rate > 0 ? std::optional(rate) : std::nullopt;
}

QString go_to_memory_peak(Session& session) {
  const ProcessMemoryPtr memory = MemoryFeed::of(session).shown();
  const StepMemoryPtr step = memory ? memory->run->peak_step : nullptr;
  if (!step) return QStringLiteral("No detailed step has its allocations yet, so there is no peak to go to.");
  session.select_moment(step->peak.time_ns);
  session.reveal_selection();
  const std::uint64_t bytes = step->peak.bytes.total();
  QString text =
      QStringLiteral("%1 holds the peak, %2.").arg(stretch_name(*memory->process, *step), bytes_label(bytes));
  if (memory->run->peak_bytes > bytes) {
    text = QStringLiteral("%1 holds the highest moment in detail, %2. The run reached %3 without detail.")
               .arg(stretch_name(*memory->process, *step), bytes_label(bytes),
                    bytes_label(*memory->run->peak_bytes));
  }
  return text;
}

}  // namespace stepscope
