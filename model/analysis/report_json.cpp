#include <algorithm>
#include <cmath>

#include "model/analysis/compacted_json.h"
#include "model/analysis/distributed_json.h"
#include "model/analysis/findings/diagnose.h"
#include "model/analysis/findings_json.h"
#include "model/analysis/gpu/gpu_report.h"
#include "model/analysis/gradients_json.h"
#include "model/analysis/inventory.h"
#include "model/analysis/json_values.h"
#include "model/analysis/memory_json.h"
#include "model/analysis/ranks/ranks_report.h"
#include "model/analysis/recording_json.h"
#include "model/analysis/report.h"
#include "model/analysis/report_open.h"
#include "model/analysis/span_queries.h"
#include "model/store/paging.h"

namespace stepscope {
namespace {

template <typename Id>
Json id_json(Id id) {
  return id == Id::None ? Json() : Json(raw(id));
}

// The text itself if it is not JSON, or nests so deep that writing it could overflow the stack.
Json hyperparameter_json(const std::string& text) {
  constexpr int kDeepest = 32;
  bool too_deep = false;
  const auto check_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    too_deep = too_deep || depth > kDeepest;
    return !too_deep;
  };
  Json value = Json::parse(text, check_depth, /*allow_exceptions=*/false);
  return too_deep || value.is_discarded() ? Json(text) : value;
}

Json total_json(std::string_view name, const TimeTotal& total) {
  return {{"name", name},
          {"count", total.count},
          {"total_us", microseconds(total.total_ns)},
          {"self_us", microseconds(total.self_ns)}};
}

Json trace_json(const TraceOrigin& trace) {
  Json categories = Json::object();
  for (const CategoryCount& count : trace.categories) categories[count.category] = count.spans;
  return {{"file", trace.file_name}, {"spans_by_category", std::move(categories)}};
}

class ProcessReport {
 public:
  explicit ProcessReport(const Process& process)
      : process_(process),
        catalog_(process.catalog),
        history_(process.history),
        inventory_(take_inventory(process)),
        last_detailed_step_(history_.nearest_detailed_step(std::ssize(history_.steps))) {}

  Json json() const {
    const ProcessInfo& info = process_.info;
    const CoveredSteps covered = covered_steps(process_, Holder::Capture);
    Json report{{"rank", or_null(info.rank)},
                {"pid", info.pid},
                {"host", info.host},
                {"command", info.command},
                {"torch_version", info.torch_version},
                {"ended", process_.ended},
                {"duration_us", microseconds(process_.time.duration_ns())},
                {"steps", history_.steps.size()},
                {"detailed_steps", covered.wholly},
                {"partly_detailed_steps", covered.partly},
                {"skipped_steps", skipped_steps()},
                {"spans", process_.totals.spans},
                {"dropped", history_.dropped_spans},
                {"dropped_other_records", dropped_other_records(history_)}};
    add_recording_json(process_, report);
    report["interrupted"] = process_.interrupted;
    report["open"] = open_json(process_);
    report["analysed_steps"] =
        is_paged_out(process_, kAllTime) ? Json(covered_steps(process_).wholly) : Json();
    report["threads"] = threads();
    report["ops"] = totals(process_.totals.operators);
    report["ranges"] = totals(process_.totals.ranges);
    report["ops_by_shape"] = shapes();
    const RunMemoryPtr memory = analyse_memory(process_);
    const StepMemoryPtr last = last_detailed_step_ ? memory->of_step(*last_detailed_step_) : nullptr;
    report["modules"] =
        modules(last ? memory_by_module(process_, *last) : std::map<ModuleId, ModuleMemory>());
    report["optimizers"] = optimizers();
    report["parameters"] = parameters();
    report["buffers"] = buffers();
    report["memory"] = memory_json(process_, inventory_, *memory);
    report["step_history"] = steps();
    add_compacted_json(process_, report);
    report["logged"] = logged();
    report["trace"] = info.trace ? trace_json(*info.trace) : Json();
    add_gpu_json(process_, report);
    return report;
  }

 private:
  Json threads() const {
    Json list = Json::array();
    for (const auto& [id, thread] : catalog_.structure->threads) {
      list.push_back({{"id", raw(id)}, {"system_id", thread.system_id}, {"name", thread.name}});
    }
    return list;
  }

  Json totals(const std::map<StringId, TimeTotal>& by_id) const {
    Json list = Json::array();
    for (const NamedTotal& row : totals_by_name(catalog_, by_id))
      list.push_back(total_json(row.name, row.total));
    return list;
  }

  Json shapes() const {
    Json list = Json::array();
    for (const ShapeTotal& row : totals_by_shape(process_, kAllTime)) {
      if (row.is_range) continue;
      Json& entry = list.emplace_back(total_json(catalog_.text(row.name), row.total));
      entry["inputs"] = row.inputs;
      entry["outputs"] = row.outputs;
    }
    return list;
  }

  Json modules(const std::map<ModuleId, ModuleMemory>& memory) const {
    Json list = Json::array();
    for (const auto& [id, name] : inventory_.modules) {
      const auto found = process_.totals.modules.find(id);
      const ModuleTotal total = found != process_.totals.modules.end() ? found->second : ModuleTotal{};
      const ModuleDefinition& module = *catalog_.module(id);
      list.push_back({{"path", name.path},
                      {"model", name.model},
                      {"class", module.class_name},
                      {"removed", module.removed},
                      {"calls", total.calls},
                      {"forward_us", microseconds(total.forward_ns)},
                      {"backward_us", microseconds(total.backward_ns)},
                      {"memory", module_memory_json(memory, id)}});
    }
    return list;
  }

  Json optimizers() const {
    Json list = Json::array();
    for (const auto& [id, optimizer] : catalog_.structure->optimizers) {
      Json groups = Json::array();
      Json changes = Json::array();
      for (std::uint32_t index = 0; index < optimizer.groups.size(); ++index) {
        Json& group = groups.emplace_back(Json::object());
        add_hyperparameters(id, index, group, changes.emplace_back(Json::object()));
        Json& paths = group["parameters"] = Json::array();
        for (const ParameterId parameter : optimizer.groups[index]) paths.push_back(path_of(parameter));
      }
      Json& entry = list.emplace_back(Json{{"class", optimizer.class_name}, {"name", optimizer.name}});
      entry["groups"] = std::move(groups);
      entry["hyperparameter_history"] = std::move(changes);
    }
    return list;
  }

  void add_hyperparameters(OptimizerId optimizer, std::uint32_t group, Json& latest, Json& changes) const {
    const auto& logs = history_.hyperparameters;
    for (auto at = logs.lower_bound({optimizer, group});
         at != logs.end() && at->first.optimizer == optimizer && at->first.group == group; ++at) {
      const std::string name(catalog_.text(at->first.name));
      latest[name] = hyperparameter_json(at->second.back().json);
      Json& list = changes[name];
      for (const HyperparameterValue& value : at->second) {
        list.push_back({{"step", value.step}, {"value", hyperparameter_json(value.json)}});
      }
    }
  }

  std::string path_of(ParameterId id) const {
    const auto listed = inventory_.parameters.find(id);
    return listed != inventory_.parameters.end() ? listed->second.path : catalog_.parameter_path(id);
  }

  Binding binding(const BindingKey& key) const {
    const std::int64_t time_ns =
        last_detailed_step_ ? history_.steps[*last_detailed_step_].time.end_ns : kAllTime.end_ns;
    const Binding* found = history_.binding_at(key, time_ns);
    return found != nullptr ? *found : Binding{};
  }

  Json tensor_json(ParameterId id, const ListedName& name) const {
    const ParameterDefinition* known = catalog_.parameter(id);
    const ParameterDefinition definition = known != nullptr ? *known : ParameterDefinition{};
    std::vector<std::string> aliases;
    for (std::size_t i = 1; i < definition.attributes.size(); ++i) {
      aliases.push_back(catalog_.attribute_path(definition.attributes[i]));
    }
    const Binding value = binding({id, BindingRole::Value});
    return {{"path", name.path},
            {"model", name.model},
            {"aliases", aliases},
            {"id", raw(id)},
            {"spec", catalog_.spec_text(definition.spec)},
            {"requires_grad", definition.requires_grad},
            {"removed", definition.removed},
            {"tensor_id", id_json(value.tensor)},
            {"storage_id", id_json(value.storage)}};
  }

  Json buffers() const {
    Json list = Json::array();
    for (const auto& [id, name] : inventory_.buffers) list.push_back(tensor_json(id, name));
    return list;
  }

  Json parameters() const {
    Json list = Json::array();
    for (const auto& [id, name] : inventory_.parameters) {
      Json& entry = list.emplace_back(tensor_json(id, name));
      const Binding gradient = binding({id, BindingRole::Gradient});
      entry["gradient_tensor_id"] = id_json(gradient.tensor);
      entry["gradient_storage_id"] = id_json(gradient.storage);
      entry["state_tensor_ids"] = state_tensor_ids(id);
      add_gradients_json(history_, id, last_detailed_step_, entry);
      entry["placement"] = placement_json(process_, id);
      add_weights_json(history_, id, entry);
    }
    return list;
  }

  Json state_tensor_ids(ParameterId id) const {
    Json ids = Json::object();
    const auto& logs = history_.bindings;
    for (auto at = logs.lower_bound({id, BindingRole::OptimizerState});
         at != logs.end() && at->first.parameter == id; ++at) {
      const Binding state = binding(at->first);
      if (state.spec != SpecId::None) ids[std::string(catalog_.text(state.name))] = id_json(state.tensor);
    }
    return ids;
  }

  StepRanges skipped_steps() const {
    StepRanges skipped;
    for (const Step& step : history_.steps.exact()) {
      if (step.skipped) append_step(skipped, step.number);
    }
    return skipped;
  }

  Json steps() const {
    constexpr std::array kDetailNames{"light", "partial", "full"};
    Json list = Json::array();
    for (const Step& step : history_.steps.exact()) {
      Json phases;
      const auto parts_ns = step_parts_ns(step);
      for (std::size_t i = 0; i < parts_ns.size(); ++i) phases[kStepPartNames[i]] = microseconds(parts_ns[i]);
      list.push_back(
          {{"step", step.number},
           {"begin_us", microseconds(step.time.begin_ns - process_.time.begin_ns)},
           {"duration_us", microseconds(step.time.duration_ns())},
           {"phases_us", std::move(phases)},
           {"loss", number(step.loss)},
           {"gradient_norm", number(step.gradient_norm)},
           {"norm_before_clipping", number(step.norm_before_clipping)},
           {"live_bytes", or_null(step.live_bytes)},
           {"peak_bytes", or_null(step.peak_bytes)},
           {"gradient_pass_us", microseconds(step.gradient_pass_ns)},
           {"collective_us", step.collective_ns ? Json(microseconds(*step.collective_ns)) : Json()},
           {"detail", kDetailNames.at(raw(step.detail))},
           {"detail_reason", detail_reason_json(step)},
           {"skipped", step.skipped}});
    }
    return list;
  }

  Json logged() const {
    Json series = Json::object();
    for (const auto& [name, values] : history_.logged) {
      Json& list = series[std::string(catalog_.text(name))];
      for (const LoggedValue& value : values)
        list.push_back({{"step", value.step}, {"value", number(value.value)}});
    }
    return series;
  }

  const Process& process_;
  const Catalog& catalog_;
  const History& history_;
  Inventory inventory_;
  std::optional<std::int64_t> last_detailed_step_;
};

}  // namespace

std::string report_json(const Snapshot& snapshot) { return report_json(snapshot, diagnose(snapshot)); }

std::string report_json(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  Json report{{"complete", snapshot.complete},
              {"repairs", Json::array()},
              {"findings", findings_json(snapshot, diagnosis.findings)},
              {"not_checked", unchecked_json(snapshot, diagnosis.unchecked)},
              {"processes", Json::array()}};
  for (const Repair& repair : snapshot.repairs) {
    report["repairs"].push_back({{"kind", repair.kind}, {"count", repair.count}});
  }
  for (const auto& process : snapshot.processes)
    add_distributed_json(snapshot, *process,
                         report["processes"].emplace_back(ProcessReport(*with_sample(*process)).json()));
  report["jobs"] = jobs_json(snapshot);
  if (const auto loss = paging_loss(snapshot)) {
    report["complete"] = false;
    report["repairs"].push_back({{"kind", loss->kind}, {"count", loss->count}});
  }
  return report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace stepscope
