// The sections on a span and on a tensor.
#include <map>

#include "model/analysis/span_queries.h"
#include "widgets/inspector/sheet.h"
#include "widgets/shared/text.h"
#include "widgets/tables/bindings.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kListLimit = 40;  // A foreach operator takes every parameter of a model.

QString kind_name(SpanKind kind) {
  switch (kind) {
    case SpanKind::BackwardWrapper:
      return "Autograd engine";
    case SpanKind::BackwardNode:
      return "Backward node";
    case SpanKind::Range:
      return "Range";
    case SpanKind::ModuleForward:
      return "Module forward";
    case SpanKind::ModuleBackward:
      return "Module backward";
    default:
      return "Operator";
  }
}

// The tensors that are a parameter, its gradient or its optimizer state at that time. Bindings are read
// within a step, so its end is the time to ask about.
std::map<TensorId, Binding> bound_tensors(const History& history, std::int64_t time_ns) {
  std::map<TensorId, Binding> bound;
  for (const auto& [key, log] : history.bindings) {
    const Binding* binding = history.binding_at(key, time_ns);
    if (binding && binding->tensor != TensorId::None) bound.emplace(binding->tensor, *binding);
  }
  return bound;
}

QString role_text(const Catalog& catalog, const Binding& binding) {
  QString path = display_text(catalog.parameter_path(binding.parameter));
  if (binding.role == BindingRole::Value) return path;
  return binding_name(catalog, binding) + " of " + path;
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

void add_flags(const Span& span, Section& section) {
  if ((span.flags & SpanFlags::kNonFiniteOutput) != 0) section.add("Output", "NaN or Inf", Tone::NonFinite);
  if ((span.flags & SpanFlags::kThrew) != 0) section.add("Ended", "with an exception", Tone::Strong);
  if ((span.flags & SpanFlags::kUnfinished) != 0) {
    section.add("Ended", "not before recording stopped", Tone::Strong);
  }
}

// There is no index from tensors to spans, so this reads the step.
void add_uses(const ViewState& state, Section& section) {
  const Process& process = *state.process;
  const auto step = process.history.nearest_detailed_step(state.step.value_or(0));
  const TimeRange time = step ? process.history.steps[*step].time : process.time;
  std::multimap<std::int64_t, Fact> uses;
  std::optional<TensorUse> seen;
  for (const auto& [key, lane] : process.lanes) {
    lane.for_each(time, [&](const SpanView& view) {
      for (const bool output : {false, true}) {
        const auto list = output ? view.outputs : view.inputs;
        const auto use = std::ranges::find(list, state.selection.tensor, &TensorUse::tensor);
        if (use == list.end()) continue;
        seen = *use;
        uses.emplace(output ? view.span.end_ns : view.span.begin_ns,
                     Fact{.label = output ? "Output of" : "Input of",
                          .text = display_text(process.span_name(view.span)),
                          .link = Selection{.process = process.stream, .span = view.span.ref()}});
      }
      return true;
    });
  }
  if (seen) {
    section.title = tensor_text(process.catalog, seen->tensor, seen->spec);
    add_layout(process.catalog, seen->spec, section);
    section.add("Storage", QString("%1, offset %2").arg(raw(seen->storage)).arg(seen->offset));
  }
  section.add("Uses", count_of(uses.size(), "time") + (step ? QString(" in step %1").arg(*step) : QString()));
  for (std::size_t shown = 0; const auto& [time_ns, fact] : uses) {
    if (shown++ < kListLimit) section.facts.push_back(fact);
  }
}

}  // namespace

void describe_span(const ViewState& state, Sheet& sheet) {
  const Process& process = *state.process;
  const Catalog& catalog = process.catalog;
  const auto view = process.find_span(state.selection.span);
  if (!view) return;
  const Span& span = view->span;
  Section section{kind_name(span.kind), display_text(process.span_name(span))};
  add_flags(span, section);
  section.add("Duration", duration_cell(span.duration_ns()));
  section.add("Self", duration_cell(span.self_ns));
  section.add("Began at", moment_text(state, span.begin_ns));
  if (const auto thread = catalog.structure->threads.find(span.thread);
      thread != catalog.structure->threads.end()) {
    section.add("Thread", display_text(thread->second.name) + QString(" (%1)").arg(thread->second.system_id));
  }
  if (span.module != ModuleId::None) {
    section.link("Module", display_text(catalog.module_label(span.module)), {.module = span.module});
  }
  section.add("Source", display_text(catalog.text(span.source)));
  add_partners(process, span, section);
  const auto bound = bound_tensors(process.history, shown_time_ns(state));
  add_tensors(catalog, bound, span.kind == SpanKind::BackwardNode ? "grad_outputs" : "Inputs", view->inputs,
              section);
  add_tensors(catalog, bound, "Outputs", view->outputs, section);
  section.add("Schema", display_text(catalog.text(span.schema)));
  sheet.push_back(std::move(section));
}

void describe_tensor(const ViewState& state, Sheet& sheet) {
  const Catalog& catalog = state.process->catalog;
  Section section{"Tensor", tensor_id_text(state.selection.tensor)};
  const auto bound = bound_tensors(state.process->history, shown_time_ns(state));
  if (const auto found = bound.find(state.selection.tensor); found != bound.end()) {
    const Binding& binding = found->second;
    section.title = tensor_text(catalog, binding.tensor, binding.spec);
    section.link("Is", role_text(catalog, binding), {.parameter = binding.parameter});
  }
  add_uses(state, section);
  sheet.push_back(std::move(section));
}

}  // namespace stepscope
