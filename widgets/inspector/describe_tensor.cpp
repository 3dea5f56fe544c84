// The sections on a tensor and its life.
#include <algorithm>
#include <mutex>

#include "model/analysis/lineage/life.h"
#include "widgets/inspector/sheet.h"
#include "widgets/lineage/locate.h"
#include "widgets/shared/memory_text.h"
#include "widgets/tables/bindings.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

void add_storage(const ViewState& state, const TensorUse& use, std::optional<std::int64_t> step,
                 Section& section) {
  const StepMemoryPtr memory = state.memory && step ? state.memory->run->of_step(*step) : nullptr;
  if (memory && memory->complete) {
    section.add("Category", display_text(category_name(memory->category_of(use.storage))));
  }
  if (use.storage_bytes > 0) section.add("Memory", bytes_label(use.storage_bytes) + " in its storage");
  add_layout(state.process->catalog, use.spec, section);
  section.add("Storage", QString("%1, offset %2").arg(raw(use.storage)).arg(use.offset));
}

// A link keeps the tensor selected, so that one can go from event to event.
Fact event_fact(const ViewState& state, std::int64_t step, const LifeEvent& event) {
  const QString name = display_text(life_event_name(event.kind));
  Fact fact{.label = name.front().toUpper() + name.mid(1),
            .text = event.span ? display_text(state.process->catalog.text(event.name))
                               : "at " + moment_text(state, event.time_ns)};
  if (event.kind == LifeEventKind::Written) fact.text += QString(" (v%1)").arg(event.version);
  if (event.step != step)
    fact.text += event.step ? QString(", step %1").arg(*event.step) : ", outside the steps";
  fact.link = Selection{.process = state.process->stream, .span = event.span};
  if (!event.span) {
    fact.link->moment_ns = event.time_ns;
  } else if (event.step == step) {
    fact.link->step = step;
    fact.link->tensor = state.selection.tensor;
    fact.link->parameter = state.selection.parameter;
  }
  return fact;
}

Section life_section(const ViewState& state, std::int64_t step, const TensorLife& life) {
  Section section{"Life", QString("Step %1").arg(step)};
  section.add("Allocated", display_text(life.allocation_note), Tone::Absent);
  const std::size_t count = life.events.size();
  for (std::size_t at = 0; at < count; ++at) {
    if (at < kListLimit || at + 1 == count) {
      section.facts.push_back(event_fact(state, step, life.events[at]));
    } else if (at == kListLimit) {
      section.add({}, QString("and %1 more").arg(count - kListLimit - 1), Tone::Derived);
    }
  }
  section.add("Freed", display_text(life.free_note), Tone::Absent);
  return section;
}

// A live run asks again at each refresh, and a parameter's free is nowhere in all its events.
TensorLife remembered_life(const Process& process, const LineageGraph& graph, NodeIndex node,
                           const std::stop_token& stop) {
  static std::mutex mutex;
  static LifeMemo memo;
  const std::scoped_lock lock(mutex);
  return tensor_life(process, graph, node, stop, &memo);
}

std::vector<SpanView> spans_using(const Process& process, TimeRange time, TensorId tensor,
                                  const std::stop_token& stop) {
  const auto has_it = [&](std::span<const TensorUse> uses) {
    return std::ranges::find(uses, tensor, &TensorUse::tensor) != uses.end();
  };
  std::vector<SpanView> spans;
  for (const auto& [key, lane] : process.lanes) {
    lane.for_each(time, [&](const SpanView& view) {
      if (has_it(view.inputs) || has_it(view.outputs)) spans.push_back(view);
      return !stop.stop_requested();
    });
  }
  std::ranges::stable_sort(spans, {}, [](const SpanView& view) { return view.span.begin_ns; });
  return spans;
}

// For a tensor that no graph has, as in a run without steps.
void add_uses(const ViewState& state, std::optional<std::int64_t> step, const std::stop_token& stop,
              Section& section) {
  const Process& process = *state.process;
  const TensorId tensor = state.selection.tensor;
  const auto spans =
      spans_using(process, step ? process.history.steps[*step].time : process.time, tensor, stop);
  std::vector<Fact> uses;
  for (const SpanView& view : std::span(spans).first(std::min(spans.size(), kListLimit))) {
    const bool output = std::ranges::find(view.outputs, tensor, &TensorUse::tensor) != view.outputs.end();
    if (uses.empty()) {
      const TensorUse& use =
          *std::ranges::find(output ? view.outputs : view.inputs, tensor, &TensorUse::tensor);
      section.title = tensor_text(process.catalog, tensor, use.spec);
      add_storage(state, use, step, section);
    }
    uses.push_back({.label = output ? "Output of" : "Input of",
                    .text = display_text(process.span_name(view.span)),
                    .link = Selection{.process = process.stream, .span = view.span.ref()}});
  }
  section.add("Uses",
              count_of(spans.size(), "time") + (step ? QString(" in step %1").arg(*step) : QString()));
  section.facts.insert(section.facts.end(), uses.begin(), uses.end());
}

}  // namespace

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

void describe_tensor(const ViewState& state, const std::stop_token& stop, Sheet& sheet) {
  const Process& process = *state.process;
  const TensorId tensor = state.selection.tensor;
  Section section{"Tensor", tensor_id_text(tensor)};
  const auto bound = bound_tensors(process.history, shown_time_ns(state));
  if (const auto found = bound.find(tensor); found != bound.end()) {
    const Binding& binding = found->second;
    section.title = tensor_text(process.catalog, tensor, binding.spec);
    section.link("Is", role_text(process.catalog, binding), {.parameter = binding.parameter});
  }
  const auto near = process.history.nearest_detailed_step(state.step.value_or(0));
  const LineageGraphPtr graph = near ? graph_with_tensor(process, tensor, *near, stop) : nullptr;
  const auto node = graph ? selected_tensor_node(*graph, state.selection) : std::nullopt;
  if (node) {
    section.title = state.selection.version
                        ? display_text(graph->label(*node))
                        : tensor_text(process.catalog, tensor, graph->node(*node).use.spec);
    add_storage(state, graph->node(*node).use, graph->step(), section);
  } else {
    add_uses(state, graph ? graph->step() : near, stop, section);
  }
  sheet.push_back(std::move(section));
  if (node)
    sheet.push_back(life_section(state, graph->step(), remembered_life(process, *graph, *node, stop)));
}

}  // namespace stepscope
