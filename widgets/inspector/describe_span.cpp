// The section on a span.
#include <map>

#include "model/analysis/span_queries.h"
#include "model/store/open_work.h"
#include "widgets/inspector/sheet.h"
#include "widgets/shared/gpu_look.h"
#include "widgets/shared/text.h"
#include "widgets/tables/bindings.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

QString kind_name(SpanKind kind) {
  constexpr std::array kNames{
      "Operator",        "Autograd engine", "Backward node",    "Range",       "Module forward",
      "Module backward", "Runtime call",    "Kernel",           "Copy",        "Fill",
      "Device work",     "Wait on the GPU", "Range on the GPU", "Python call", "Event"};
  static_assert(kNames.size() == raw(SpanKind::Other) + 1U);
  return kNames.at(raw(kind));
}

void add_time_and_place(const ViewState& state, const Span& span, Section& section) {
  const auto& threads = state.process->catalog.structure->threads;
  const auto thread = threads.find(span.thread);
  const bool on_device = thread != threads.end() && thread->second.device;
  QString label = has_device_work(*state.process) && !on_device ? "CPU time" : "Duration";
  if (track_of(span.kind) == Track::Device) label = "GPU time";
  section.add(label, duration_cell(span.duration_ns()));
  if (!on_device) section.add("Self", duration_cell(span.self_ns));
  section.add("Began at", moment_text(state, span.begin_ns));
  if (thread == threads.end()) return;
  const ThreadDefinition& place = thread->second;
  if (on_device) {
    section.add("Ran on", QString("GPU %1, ").arg(*place.device) + stream_label(place));
  } else {
    section.add("Thread", display_text(place.name) + QString(" (%1)").arg(place.system_id));
  }
}

void add_tensors(const Catalog& catalog, const std::map<TensorId, Binding>& bound, QString label,
                 std::span<const TensorUse> uses, Section& section) {
  for (const TensorUse& use : uses.first(std::min(uses.size(), kListLimit))) {
    Fact fact{.label = std::exchange(label, {}), .text = tensor_text(catalog, use.tensor, use.spec)};
    if (use.spec == SpecId::None) fact.tone = Tone::Absent;
    if (use.tensor != TensorId::None) fact.link = Selection{.tensor = use.tensor};
    const auto binding = bound.find(use.tensor);
    if (binding != bound.end()) fact.link->parameter = binding->second.parameter;
    section.facts.push_back(fact);
    if (binding != bound.end()) section.add({}, role_text(catalog, binding->second), Tone::Derived);
    if ((use.flags & TensorUse::kNonFinite) != 0) section.add({}, "holds NaN or Inf", Tone::NonFinite);
  }
  if (uses.size() > kListLimit)
    section.add({}, QString("and %1 more").arg(uses.size() - kListLimit), Tone::Derived);
}

void add_partners(const Process& process, const Span& span, Section& section) {
  const auto link = [&](const QString& label, const Span& other) {
    section.link(label, display_text(process.span_name(other)),
                 {.process = process.stream, .span = other.ref()});
  };
  if (span.forward) {
    if (const auto forward = process.find_span(span.forward)) {
      link("Forward", forward->span);
    } else {
      section.add("Forward", "not in this capture", Tone::Absent);
    }
  }
  if (span.kind != SpanKind::Operator) return;
  const std::vector<SpanView> nodes = backward_nodes_of(process, span);
  for (std::size_t at = 0; at < std::min(nodes.size(), kListLimit); ++at) {
    link(at == 0 ? "Backward" : "", nodes[at].span);
  }
  if (nodes.size() > kListLimit)
    section.add({}, QString("and %1 more").arg(nodes.size() - kListLimit), Tone::Derived);
}

void add_flags(const Process& process, const Span& span, Section& section) {
  if ((span.flags & SpanFlags::kNonFiniteOutput) != 0) section.add("Output", "NaN or Inf", Tone::NonFinite);
  if ((span.flags & SpanFlags::kThrew) != 0) section.add("Ended", "with an exception", Tone::Strong);
  if (is_open(process, span)) {
    section.add("Still open", "at the last sign of life; these times are so far, and in no total",
                Tone::Strong);
  } else if ((span.flags & SpanFlags::kUnfinished) != 0) {
    section.add("Ended", "not before recording stopped", Tone::Strong);
  }
}

}  // namespace

void describe_span(const ViewState& state, const std::stop_token& stop, Sheet& sheet) {
  const Process& process = *state.process;
  const Catalog& catalog = process.catalog;
  const auto view = process.find_span(state.selection.span);
  if (!view) return;
  const Span& span = view->span;
  const std::string name = process.span_name(span);
  const std::string_view title = track_of(span.kind) == Track::Device ? short_work_name(name) : name;
  Section section{kind_name(span.kind), display_text(title)};
  add_flags(process, span, section);
  add_time_and_place(state, span, section);
  if (span.module != ModuleId::None) {
    section.link("Module", display_text(catalog.module_label(span.module)), {.module = span.module});
  }
  section.add("Source", display_text(catalog.text(span.source)));
  add_partners(process, span, section);
  add_launch_facts(process, *view, stop, section);
  const auto bound = bound_tensors(process.history, shown_time_ns(state));
  add_tensors(catalog, bound, span.kind == SpanKind::BackwardNode ? "grad_outputs" : "Inputs", view->inputs,
              section);
  add_tensors(catalog, bound, "Outputs", view->outputs, section);
  if (process.info.trace && catalog.specs.empty() && span.kind <= SpanKind::BackwardNode)
    section.add("Inputs", "need record_shapes=True", Tone::Absent);
  section.add(span.kind == SpanKind::Other ? "Category" : "Schema", display_text(catalog.text(span.schema)));
  if (title != name) section.add("Full name", display_text(name));
  sheet.push_back(std::move(section));
}

}  // namespace stepscope
