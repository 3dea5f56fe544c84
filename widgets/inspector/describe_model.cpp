// The sections on a parameter, a module and an optimizer.
#include <QStringList>

#include "model/analysis/distributed_facts.h"
#include "model/analysis/tensor/choice.h"
#include "widgets/inspector/sheet.h"
#include "widgets/modules/module_outline.h"
#include "widgets/shared/compacted_look.h"
#include "widgets/shared/step_text.h"
#include "widgets/shared/text.h"
#include "widgets/tables/bindings.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

QString read_point_text(ReadPoint point) {
  if (point == ReadPoint::OptimizerEntry) return "at the optimizer's step, after any clipping";
  if (point == ReadPoint::BackwardEnd) return "at the end of backward, before any clipping";
  return "in a step that GradScaler skipped, before any clipping";
}

void add_full_statistics(const Statistics& statistics, Section& section) {
  if (statistics.finite_count() > 0) {
    const bool partly = statistics.finite_count() < statistics.count;
    if (partly) section.add({}, "Of the finite elements:", Tone::Derived);
    section.add("Mean", value_cell(statistics.mean()));
    section.add("Deviation", value_cell(statistics.deviation()));
    section.add("Minimum", value_cell(statistics.minimum));
    section.add("Maximum", value_cell(statistics.maximum));
  }
  section.add("Zeros", count_cell(statistics.zeros).text + " of " + count_cell(statistics.count).text);
}

Section gradient_section(const Process& process, const GradientSample& sample) {
  Section section{"Gradient", QString("Step %1").arg(sample.step)};
  GradientSum sum;
  sum.add(sample);
  const Cell norm = gradient_cell(sum);
  section.add("Norm", norm);
  section.add({}, norm.tooltip, Tone::Derived);
  section.add("Placement", display_text(placement_text(process, sample)));
  if (sample.state != GradientState::Measured) return section;
  const Statistics& statistics = sample.statistics;
  for (const auto& [label, count] : {std::pair("NaN", statistics.nans), {"Inf", statistics.infinities}}) {
    if (statistics.full)
      section.add(label, count_cell(count).text, count > 0 ? Tone::NonFinite : Tone::Value);
  }
  if (statistics.full) {
    add_full_statistics(statistics, section);
  } else {
    section.add({}, "A light step measures only the norm.", Tone::Derived);
  }
  section.add("Read", read_point_text(sample.point));
  if (sample.loss_scale != 1) section.add("Loss scale", QString::number(sample.loss_scale) + ", divided out");
  return section;
}

void add_groups(const Catalog& catalog, ParameterId id, Section& section) {
  for (const auto& [optimizer_id, optimizer] : catalog.structure->optimizers) {
    for (std::uint32_t group = 0; group < optimizer.groups.size(); ++group) {
      if (std::ranges::find(optimizer.groups[group], id) == optimizer.groups[group].end()) continue;
      section.link("Optimizer", optimizer_label(optimizer) + QString(", group %1").arg(group),
                   {.optimizer = optimizer_id, .group = group});
    }
  }
}

}  // namespace

QString tensor_text(const Catalog& catalog, TensorId tensor, SpecId spec) {
  return (tensor_id_text(tensor) + ' ' + display_text(catalog.spec_text(spec))).trimmed();
}

void add_layout(const Catalog& catalog, SpecId id, Section& section) {
  const TensorSpec* spec = catalog.spec(id);
  if (!spec) return;
  section.add("Device", display_text(spec->device));
  if (spec->has_shape) section.add("Elements", count_cell(catalog.element_count(id)));
  QStringList strides;
  for (const std::int64_t stride : spec->strides) strides << QString::number(stride);
  section.add("Strides", strides.join(", "));
  if (spec->layout != "strided") section.add("Layout", display_text(spec->layout));
}

void describe_parameter(const ViewState& state, Sheet& sheet) {
  const Catalog& catalog = state.process->catalog;
  const History& history = state.process->history;
  const ParameterId id = state.selection.parameter;
  const ParameterDefinition* parameter = catalog.parameter(id);
  if (!parameter) return;
  Section section{parameter->is_buffer ? "Buffer" : "Parameter", display_text(catalog.parameter_path(id))};
  section.add("Type", display_text(catalog.spec_text(parameter->spec)));
  add_layout(catalog, parameter->spec, section);
  if (!parameter->is_buffer && !parameter->requires_grad) section.add("Frozen", "requires_grad is False");
  if (parameter->removed) section.add("Removed", "no module holds it any more");
  for (std::size_t at = 1; at < parameter->attributes.size(); ++at) {
    const Attribute& alias = parameter->attributes[at];
    section.link(at == 1 ? "Tied to" : "", display_text(catalog.attribute_path(alias)),
                 {.module = alias.module});
  }
  add_groups(catalog, id, section);
  for (const Binding& binding : bindings_of(history, id, shown_time_ns(state))) {
    const QString text = tensor_text(catalog, binding.tensor, binding.spec);
    if (binding.tensor == TensorId::None) {
      section.add(binding_name(catalog, binding), text, Tone::Absent);
    } else {
      section.link(binding_name(catalog, binding), text, {.parameter = id, .tensor = binding.tensor});
    }
  }
  QString label = "Elements of";
  for (const BindingKey& key : tensors_of_parameter(*state.process, id)) {
    section.link(std::exchange(label, {}), binding_name(catalog, {.role = key.role, .name = key.name}),
                 {.values = key});
  }
  sheet.push_back(std::move(section));
  const GradientSample* sample = state.step ? history.gradient_at(id, *state.step) : nullptr;
  if (sample) sheet.push_back(gradient_section(*state.process, *sample));
  const CompactedSteps* bucket = state.step ? history.steps.bucket_of(*state.step) : nullptr;
  if (const GradientDigest* gradient = bucket != nullptr ? bucket->digest->gradient_of(id) : nullptr) {
    sheet.push_back({"Gradient", QString("Step %1, compacted").arg(*state.step)});
    sheet.back().add("Norm", digest_label(gradient->norm, *state.step, value_label));
  }
}

void describe_module(const ViewState& state, const std::stop_token& stop, Sheet& sheet) {
  const Catalog& catalog = state.process->catalog;
  const ModuleDefinition* module = catalog.module(state.selection.module);
  if (!module) return;
  Section section{"Module", display_text(catalog.module_label(module->id))};
  section.add("Class", display_text(module->class_name));
  if (module->removed) section.add("Removed", "replaced or deleted during the run");
  if (catalog.module(module->parent)) {
    section.link("Inside", display_text(catalog.module_label(module->parent)), {.module = module->parent});
  }
  const ModuleOutline outline(catalog);
  const ModuleTimes times(state, outline, stop);
  if (const ModuleTimes::Entry entry = times.of(module->id); entry.measured) {
    const bool has_gpu = has_device_work(*state.process);
    section.add(has_gpu ? "CPU forward" : "Forward", duration_cell(entry.forward_ns));
    if (entry.backward_ns > 0)
      section.add(has_gpu ? "CPU backward" : "Backward", duration_cell(entry.backward_ns));
    if (!entry.from_children) section.add("Calls", QString::number(entry.calls, 'g', 9));
    section.add("Times cover",
                times.scope().name + times.scope().caveat + (entry.from_children ? ", sum of children" : ""),
                Tone::Derived);
  }
  const ModuleGpuTime gpu = times.gpu_of(module->id);
  if (gpu.forward_ns > 0) section.add("GPU forward", duration_cell(gpu.forward_ns));
  if (gpu.backward_ns > 0) section.add("GPU backward", duration_cell(gpu.backward_ns));
  if (gpu.forward_ns > 0 || gpu.backward_ns > 0) section.add({}, times.gpu_scope(), Tone::Derived);
  const std::set<ParameterId> parameters = outline.parameters_beneath(module->id);
  if (!state.process->info.trace) section.add("Parameters", count_cell(outline.element_count(parameters)));
  if (state.step && !parameters.empty()) {
    const Cell norm = gradient_cell(gradient_sum(state.process->history, parameters, *state.step));
    section.add("Grad norm", norm.text + QString(" in step %1").arg(*state.step), norm.tone);
  }
  for (const auto& [id, name] : outline.members(module->id)) {
    section.link(display_text(name), display_text(catalog.spec_text(catalog.parameter(id)->spec)),
                 {.step = state.selection.step, .parameter = id});
  }
  sheet.push_back(std::move(section));
}

void describe_optimizer(const ViewState& state, Sheet& sheet) {
  const Process& process = *state.process;
  const auto& optimizers = process.catalog.structure->optimizers;
  const auto found = optimizers.find(state.selection.optimizer);
  if (found == optimizers.end()) return;
  const OptimizerDefinition& optimizer = found->second;
  Section section{"Optimizer", optimizer_label(optimizer)};

  if (const auto group = state.selection.group; group && *group < optimizer.groups.size()) {
    section.title += QString(", group %1").arg(*group);
    for (const HyperparameterKey& key : hyperparameters_of(process, optimizer.id, *group)) {
      if (const auto* value = process.history.hyperparameter_at(key, state.step.value_or(0))) {
        section.add(display_text(process.catalog.text(key.name)), hyperparameter_text(value->json));
      }
    }
    section.add("params", count_of(optimizer.groups[*group].size(), "tensor"));
  } else {
    for (std::uint32_t each = 0; each < optimizer.groups.size(); ++each) {
      section.link(QString("Group %1").arg(each), count_of(optimizer.groups[each].size(), "tensor"),
                   {.optimizer = optimizer.id, .group = each});
    }
  }
  sheet.push_back(std::move(section));
}

}  // namespace stepscope
