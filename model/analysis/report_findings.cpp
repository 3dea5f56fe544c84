#include "model/analysis/report_findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "model/analysis/findings/wording.h"
#include "model/analysis/printable.h"
#include "model/analysis/ranks/job_index.h"
#include "model/store/recording_state.h"

namespace stepscope {
namespace {

constexpr std::size_t kColumns = 100;
constexpr std::size_t kBriefFindings = 3;

bool is_alarming(const Finding& finding) { return finding.severity != Severity::Info; }

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

// Later lines start under the end of `lead`. A word is never broken, so that a path can be copied.
std::string wrapped(std::string_view lead, std::string_view untrusted) {
  const std::string words = printable(untrusted);
  const std::size_t indent = width_of(lead);
  std::string text(lead);
  std::size_t column = indent;
  for (const auto part : std::views::split(words, ' ')) {
    const std::string_view word(part.begin(), part.end());
    if (column > indent) {
      const bool fits = column + 1 + width_of(word) <= kColumns;
      text += fits ? " " : '\n' + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    text += word;
    column += width_of(word);
  }
  return text + '\n';
}

// Empty where there is only one process.
std::string process_text(const Snapshot& snapshot, StreamId stream) {
  const Process* process = snapshot.find(stream);
  return process != nullptr && snapshot.processes.size() > 1 ? process->label() : "";
}

// "Exploding gradients, from step 11, rank 0"
std::string heading(const Snapshot& snapshot, const Finding& finding) {
  std::string text = finding.title.empty() ? finding.kind : finding.title;
  if (finding.step) text += fmt::format(", from step {}", *finding.step);
  const std::string process =
      finding.ranks.empty() ? process_text(snapshot, finding.process) : ranks_text(finding.ranks);
  return process.empty() ? text : text + ", " + process;
}

std::string symptom_lines(const Finding& finding, bool& is_first) {
  std::string text;
  for (const Finding& symptom : finding.symptoms) {
    const std::string since = symptom.step ? fmt::format(" (step {})", *symptom.step) : "";
    text += wrapped(std::exchange(is_first, false) ? "   Led to    " : "             ",
                    fmt::format("{}{}: {}", symptom.title, since, symptom.message));
    text += symptom_lines(symptom, is_first);
  }
  return text;
}

std::string finding_text(const Snapshot& snapshot, const Finding& finding, std::size_t number) {
  const auto fact = [](std::string_view label, const std::string& value) {
    return value.empty() ? "" : wrapped(fmt::format("   {:<10}", label), value);
  };
  std::string text = wrapped(
      fmt::format("{}. ", number),
      fmt::format("{}: {} [{}]", severity_key(finding.severity), heading(snapshot, finding), finding.kind));
  text += wrapped("   ", finding.message);
  text +=
      fact("Where", names_text(finding.where)) + fact("Operator", finding.op) + fact("Line", finding.source);
  for (const Evidence& evidence : finding.evidence)
    text +=
        fact(&evidence == finding.evidence.data() ? "Evidence" : "", evidence.name + ": " + evidence.text);
  bool is_first = true;
  text += symptom_lines(finding, is_first);
  return text + fact("Try", finding.advice);
}

// Kinds that share a reason share a line, and so do processes if it holds for them all.
std::string unchecked_text(const Snapshot& snapshot, const std::vector<Unchecked>& unchecked) {
  struct Line {
    std::string reason;
    std::string kinds;
  };
  std::vector<Line> lines;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> counts;
  for (const Unchecked& entry : unchecked) ++counts[{entry.kind, entry.reason}];
  for (const Unchecked& entry : unchecked) {
    const bool is_general = counts.at({entry.kind, entry.reason}) >= snapshot.processes.size();
    if (is_general && entry.process != snapshot.processes.front()->stream) continue;
    const std::string reason =
        is_general ? entry.reason
                   : fmt::format("{} ({})", entry.reason, process_text(snapshot, entry.process));
    if (const auto line = std::ranges::find(lines, reason, &Line::reason); line != lines.end()) {
      line->kinds += ", " + entry.kind;
    } else {
      lines.push_back({reason, entry.kind});
    }
  }
  std::string text = lines.empty() ? "" : "\nNot checked\n";
  for (const Line& line : lines) text += wrapped(" - ", line.kinds + ": " + line.reason);
  return text;
}

std::string brief_lines(const Snapshot& snapshot, const Finding& finding, bool with_advice) {
  std::string line =
      fmt::format("{}: {}: {}", severity_key(finding.severity), heading(snapshot, finding), finding.message);
  if (line.find(finding.source) == std::string::npos) line += " (" + finding.source + ')';
  std::string text = printable(line) + '\n';
  for (const Finding& symptom : finding.symptoms) {
    if (symptom.severity != Severity::Error) continue;
    text += "  led to: " + printable(heading(snapshot, symptom)) + '\n';
    break;
  }
  return with_advice && !finding.advice.empty() ? text + "  try: " + printable(finding.advice) + '\n' : text;
}

}  // namespace

std::string_view severity_key(Severity severity) {
  if (severity == Severity::Info) return "info";
  return severity == Severity::Warning ? "warning" : "error";
}

bool has_warning_or_error(const Diagnosis& diagnosis) {
  return std::ranges::any_of(diagnosis.findings, is_alarming);
}

std::string findings_text(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  const std::vector<Finding>& findings = diagnosis.findings;
  std::string text = findings.empty() ? "\nNo findings.\n" : "\nFindings, cause first\n";
  for (std::size_t i = 0; i < findings.size(); ++i) text += '\n' + finding_text(snapshot, findings[i], i + 1);
  return text + unchecked_text(snapshot, diagnosis.unchecked);
}

std::string findings_in_brief(const Snapshot& snapshot, const Diagnosis& diagnosis, Extent extent) {
  std::string text;
  std::set<std::pair<std::string, std::vector<std::string>>> told;  // Ranks tend to share their faults.
  std::size_t untold = 0;
  for (const Finding& finding : diagnosis.findings | std::views::filter(is_alarming)) {
    if (told.size() == kBriefFindings || !told.emplace(finding.kind, finding.where).second) {
      ++untold;
      continue;
    }
    text += brief_lines(snapshot, finding, /*with_advice=*/told.size() == 1);
  }
  if (untold > 0) text += "and " + counted(untold, "more finding") + '\n';
  std::size_t steps = 0;
  for (const auto& process : snapshot.processes) steps = std::max(steps, process->history.steps.size());
  if (extent == Extent::Start) {
    return text +
           fmt::format("{}only part of the capture was checked, with {}; `stepscope report` checks it all\n",
                       told.empty() ? "no warnings so far, but " : "", counted(steps, "step"));
  }
  const std::string lacking =
      extent == Extent::EveryStep ? "not all operators were checked; `stepscope report` checks them\n" : "";
  if (!told.empty() || steps == 0) return text + lacking;
  const bool was_paused = std::ranges::any_of(snapshot.processes, [](const auto& process) {
    return recording_state(process->history).pause_count > 0;
  });
  text = "no warnings in " + counted(steps, was_paused ? "recorded step" : "step") + '\n' + lacking;
  // The script may just have stopped at one.
  const auto unseen = std::ranges::find(diagnosis.unchecked, "nan_forward", &Unchecked::kind);
  const bool trains = std::ranges::any_of(
      snapshot.processes, [](const auto& process) { return !process->history.gradients.empty(); });
  return trains && unseen != diagnosis.unchecked.end()
             ? text + "not checked for NaN: " + unseen->reason + '\n'
             : text;
}

}  // namespace stepscope
