#include "widgets/shared/memory_text.h"

#include <algorithm>
#include <cmath>

#include "model/analysis/units.h"
#include "widgets/shared/compacted_look.h"

namespace stepscope {

QString bytes_label(std::uint64_t bytes) { return QString::fromStdString(bytes_text(bytes)); }

QString category_label(MemoryCategory category) { return display_text(category_name(category)); }

QString stretch_name(const Process& process, const StepMemory& step) {
  const std::int64_t finished = std::ssize(process.history.steps);
  if (step.step >= 0 && step.step < finished) return QStringLiteral("Step %1").arg(step.step);
  if (finished == 0) return QStringLiteral("The recording");
  return step.step < 0 ? QStringLiteral("Set-up") : QStringLiteral("After step %1").arg(finished - 1);
}

QString allocator_label(Allocator allocator) { return QString::fromStdString(allocator.name()); }

QString refusal_text(const History& history, const Refusal& refusal) {
  const QString when = history.steps.empty() || history.steps.bucket_at(refusal.seen.time_ns) != nullptr
                           ? QString()
                           : QStringLiteral(" in step %1").arg(history.step_holding(refusal.seen.time_ns));
  return QStringLiteral("%1 ran out of memory%2: %3 was asked for")
      .arg(allocator_label(refusal.allocator), when, bytes_label(refusal.asked_bytes()));
}

TooltipTable step_bytes_tooltip(const ProcessMemory& memory, std::int64_t step) {
  const StepBytes bytes = memory.counts().of_step(memory.process->history.steps[step]);
  TooltipTable table(QStringLiteral("Step %1, %2").arg(step).arg(allocator_label(memory.allocator())));
  if (const CompactedSteps* bucket = memory.process->history.steps.bucket_of(step)) {
    const auto add = [&](const QString& label, std::optional<std::uint64_t> StepBytes::* field) {
      if (const ValueDigest* values = memory.counts().of_bucket(*bucket, field))
        table.row(label,
                  digest_label(*values, step, [](double count) { return bytes_label(whole_bytes(count)); }));
    };
    table.row(QStringLiteral("compacted"), why_compacted(*bucket));
    add(QStringLiteral("reserved"), &StepBytes::reserved);
    add(QStringLiteral("peak"), &StepBytes::peak);
    add(QStringLiteral("alive at its end"), &StepBytes::live);
  }
  if (bytes.reserved) table.row(QStringLiteral("reserved"), bytes_label(*bytes.reserved));
  if (bytes.peak) table.row(QStringLiteral("peak"), bytes_label(*bytes.peak));
  if (bytes.live) table.row(QStringLiteral("alive at its end"), bytes_label(*bytes.live));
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
  if (memory->run->peak_bytes > bytes && memory->process->pages) {
    text = QStringLiteral("%1 holds the highest moment of the steps in memory, %2. The run reached %3.")
               .arg(stretch_name(*memory->process, *step), bytes_label(bytes),
                    bytes_label(*memory->run->peak_bytes));
  } else if (memory->run->peak_bytes > bytes) {
    text = QStringLiteral("%1 holds the highest moment in detail, %2. The run reached %3 without detail.")
               .arg(stretch_name(*memory->process, *step), bytes_label(bytes),
                    bytes_label(*memory->run->peak_bytes));
  }
  return text;
}

}  // namespace stepscope
