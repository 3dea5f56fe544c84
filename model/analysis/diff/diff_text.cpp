#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/analysis/diff/run_diff.h"
#include "model/analysis/printable.h"
#include "model/analysis/text_table.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr double kKeepOrder = 0;  // As a row's weight.

std::string time_text(std::optional<double> ns) { return ns ? duration_text(std::llround(*ns)) : "-"; }
std::string size_text(std::optional<double> bytes) { return bytes_text(static_cast<std::uint64_t>(*bytes)); }
std::string sign_of(const Change& change) { return change.difference() < 0 ? "-" : "+"; }

// With digits enough to show where two close values differ.
std::string point_text(std::optional<double> value) { return value ? fmt::format("{:.6g}", *value) : "None"; }

std::string percent_text(const Change& change) {
  if (!change.a || !change.b || *change.a == 0) return "";
  return fmt::format("{:+.1f}%", 100 * change.difference() / *change.a);
}

std::string fact(std::string_view label, const std::string& text) {
  return fmt::format("  {:<11}{}\n", label, text);
}

std::string notes_text(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text += fact("Note", note);
  return text;
}

std::string step_time_text(const ProcessDiff& diff) {
  if (!diff.step_ns) return {};
  const Change& ns = *diff.step_ns;
  std::string verdict = ns.verdict == Verdict::Unknown ? "too few steps to tell" : "within the noise";
  if (ns.verdict == Verdict::Changed) verdict = ns.difference() > 0 ? "B is slower" : "B is faster";
  const std::string margin = ns.margin ? " ± " + time_text(ns.margin) : "";
  return fact("Step time",
              fmt::format("{}: {} and {}, {}{}{} ({})", verdict, time_text(ns.a), time_text(ns.b),
                          sign_of(ns), time_text(std::abs(ns.difference())), margin, percent_text(ns))) +
         fact("", fmt::format("means of {} and {} {}steps", count_text(diff.timed_steps.a),
                              count_text(diff.timed_steps.b),
                              diff.timed_kind == "all" ? "" : diff.timed_kind + ' '));
}

std::string parting_text(const CurvePoint& point) {
  return fmt::format("in step {}: {} and {}", point.step, point_text(point.a), point_text(point.b));
}

std::string name_text(const GradientDiff& diff, const ListedName& name) {
  return diff.has_several_models ? name.model + ':' + name.path : name.path;
}

std::string names_text(const GradientDiff& diff, std::string_view label,
                       const std::vector<ListedName>& names) {
  if (names.empty()) return {};
  const std::string more = names.size() > 1 ? fmt::format(" and {} more", count_text(names.size() - 1)) : "";
  return fact(label, printable(name_text(diff, names.front())) + more);
}

std::string curves_text(const GradientDiff& diff) {
  std::string text;
  if (diff.loss.compared_steps > 0) {
    text += fact("Loss", diff.loss.first ? "parts " + parting_text(*diff.loss.first)
                                         : "agrees in " + count_text(diff.loss.compared_steps) + " steps");
  }
  if (diff.first_to_part) {
    text +=
        fact("Gradients", fmt::format("part at {} {}", printable(name_text(diff, diff.first_to_part->name)),
                                      parting_text(*diff.first_to_part->norms.first)));
    text += fact("", fmt::format("{} of {} parameters part in that step; backward reaches this one first",
                                 count_text(diff.parting_together), count_text(diff.parameters.size())));
  } else if (!diff.parameters.empty()) {
    text += fact("Gradients", "the norms of " + count_text(diff.parameters.size()) + " parameters agree");
  }
  return text + names_text(diff, "Only in A", diff.only_in_a) + names_text(diff, "Only in B", diff.only_in_b);
}

std::string time_table(const std::string& title, const std::vector<TimeRow>& rows) {
  TextTable table(title, {"A", "B", "difference", "", "verdict", "name"});
  for (const auto& [name, ns, calls] : rows) {
    if (ns.verdict == Verdict::Same && ns.a == 0) continue;
    const std::string counted = calls.verdict == Verdict::Changed
                                    ? fmt::format(" ({:.4g} and {:.4g} calls)", *calls.a, *calls.b)
                                    : "";
    table.add(kKeepOrder,
              {time_text(ns.a), time_text(ns.b), sign_of(ns) + time_text(std::abs(ns.difference())),
               percent_text(ns), std::string(verdict_name(ns.verdict)), name + counted});
  }
  return table.text();
}

std::string memory_table(const std::vector<MemoryRow>& rows) {
  TextTable table("Memory", {"A", "B", "difference", "", "verdict", "name"});
  for (const auto& [allocator, name, bytes] : rows) {
    table.add(kKeepOrder, {size_text(bytes.a), size_text(bytes.b),
                           sign_of(bytes) + size_text(std::abs(bytes.difference())), percent_text(bytes),
                           std::string(verdict_name(bytes.verdict)), fmt::format("{}, {}", allocator, name)});
  }
  return table.text();
}

std::string gradient_table(const GradientDiff& diff) {
  TextTable table("Gradient norms that part",
                  {"mean apart", "from step", "farthest in", "A there", "B there", "parameter"});
  for (const auto& [name, norms] : diff.parameters) {
    if (!norms.first) continue;
    table.add(kKeepOrder,
              {fmt::format("{:.3g}%", 100 * norms.mean_distance), std::to_string(norms.first->step),
               std::to_string(norms.farthest->step), point_text(norms.farthest->a),
               point_text(norms.farthest->b), name_text(diff, name)});
  }
  return table.text();
}

}  // namespace

std::string diff_text(const RunDiff& diff) {
  std::string text = notes_text(diff.notes);
  for (const ProcessDiff& each : diff.processes) {
    const std::string basis =
        fmt::format(", in a mean of {} and {} detailed steps", count_text(each.detailed_steps.a),
                    count_text(each.detailed_steps.b));
    text += each.rank ? fmt::format("\nRank {}\n", *each.rank) : "\n";
    text += step_time_text(each) + curves_text(each.gradients) + notes_text(each.notes);
    text += time_table("Phases of a mean step", each.phases);
    text += time_table("Modules, forward and backward" + basis, each.modules);
    text += time_table("Operators, without their children" + basis, each.operators);
    text += time_table("Kernels" + basis, each.kernels);
    text += memory_table(each.memory) + gradient_table(each.gradients);
  }
  return text;
}

}  // namespace stepscope
