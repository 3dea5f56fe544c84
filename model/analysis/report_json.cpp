#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "model/analysis/inventory.h"
#include "model/analysis/memory/block_groups.h"
#include "model/analysis/memory/growth.h"
#include "model/analysis/memory/module_memory.h"
#include "model/analysis/report.h"
#include "model/analysis/span_queries.h"

namespace stepscope {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(std::int64_t ns) { return static_cast<double>(ns) / 1000; }

// JSON has no numbers for these.
Json number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json number(std::optional<double> value) { return value ? number(*value) : Json(); }

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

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

Json statistics_json(const GradientSample& sample) {
  constexpr std::array kReadPoints{"optimizer_entry", "backward_end", "skipped_step"};
  const Statistics& statistics = sample.statistics;
  const auto if_known = [&](double value) {
    return statistics.full && statistics.finite_count() > 0 ? number(value) : Json();
  };
  return {{"step", sample.step},
          {"read_point", kReadPoints.at(raw(sample.point))},
          {"loss_scale", number(sample.loss_scale)},
          {"count", statistics.count},
          {"norm", number(statistics.norm())},
          {"mean", if_known(statistics.mean())},
          {"deviation", if_known(statistics.deviation())},
          {"minimum", if_known(statistics.minimum)},
          {"maximum", if_known(statistics.maximum)},
          {"zeros", statistics.full ? Json(statistics.zeros) : Json()},
          {"nans", statistics.nans},
          {"infinities", statistics.infinities}};
}

Json categories_json(const CategoryBytes& bytes) {
  Json object;
  for (const MemoryCategory category : kMemoryCategories) object[category_key(category)] = bytes[category];
  return object;
}

class MemoryReport {
 public:
  MemoryReport(const Process& process, const Inventory& inventory)
      : process_(process), inventory_(inventory), memory_(analyse_memory(process)) {}

  Json json() const {
    Json report{{"peak_bytes", or_null(memory_->peak_bytes)}, {"complete", memory_->complete}};
    report["peak_by_category"] = memory_->peak_step ? categories_json(memory_->peak_by_category) : Json();
    Json& unseen = report["unseen_by_device"] = Json::object();
    for (const auto& [device, bytes] : memory_->unseen_by_device) unseen[device] = categories_json(bytes);
    report["at_peak"] = memory_->peak_step ? at_peak(*memory_->peak_step) : Json();
    report["growth"] = growth();
    return report;
  }

  std::map<ModuleId, ModuleMemory> by_module(std::optional<std::int64_t> step) const {
    const StepMemoryPtr memory = step ? memory_->of_step(*step) : nullptr;
    return memory ? memory_by_module(process_, *memory) : std::map<ModuleId, ModuleMemory>();
  }

 private:
  Json site(const OperatorSite& site, ModuleId module) const {
    const auto text = [&](StringId id) {
      return id == StringId::None ? Json() : Json(process_.catalog.text(id));
    };
    const auto listed = inventory_.modules.find(module);
    const bool known = listed != inventory_.modules.end();
    return {{"op", text(site.name)},
            {"model", known ? Json(listed->second.model) : Json()},
            {"module", known ? Json(listed->second.path) : Json()},
            {"source", text(site.source)}};
  }

  Json group(const MemoryBlock& example, std::uint64_t count, std::uint64_t bytes) const {
    Json entry = site(example.maker, example.module);
    entry["category"] = category_key(example.category);
    entry["count"] = count;
    entry["bytes"] = bytes;
    return entry;
  }

  Json at_peak(const StepMemory& step) const {
    Json alive = Json::array();
    for (const auto& [example, count, bytes] : group_blocks(step.alive_at(step.peak.time_ns))) {
      alive.emplace_back(group(example, count, bytes))["unseen"] = example.unseen();
    }
    return {{"step", step.step == StepMemory::kSetUp ? Json() : Json(step.step)},
            {"time_us", microseconds(step.peak.time_ns - process_.time.begin_ns)},
            {"bytes", step.peak.bytes.total()},
            {"by_category", categories_json(step.peak.bytes)},
            {"alive", std::move(alive)}};
  }

  Json growth() const {
    const MemoryGrowth growth = find_growth(process_, *memory_);
    Json groups = Json::array();
    for (const GrowthGroup& each : growth.groups) {
      Json& entry = groups.emplace_back(group(each.example, each.count, each.bytes));
      const OperatorSite& holder = each.example.holder;
      entry["bytes_per_step"] = each.bytes_per_step;
      entry["first_step"] = each.first_step;
      entry["last_step"] = each.last_step;
      entry["saved_by"] = holder ? site(holder, holder.module) : Json();
    }
    return {{"step", or_null(growth.step)},
            {"groups", std::move(groups)},
            {"untraced_bytes", growth.untraced_bytes},
            {"untraced_bytes_per_step", growth.untraced_bytes_per_step},
            {"later_peak_bytes", or_null(growth.later_peak_bytes)},
            {"live_bytes_per_step", or_null(growth.live_bytes_per_step)}};
  }

  const Process& process_;
  const Inventory& inventory_;
  RunMemoryPtr memory_;
};

Json module_memory_json(const std::map<ModuleId, ModuleMemory>& modules, ModuleId id) {
  if (modules.empty()) return {};
  const auto found = modules.find(id);
  const ModuleMemory memory = found != modules.end() ? found->second : ModuleMemory{};
  return {{"parameter", memory.parameter_bytes},
          {"gradient", memory.gradient_bytes},
          {"optimizer_state", memory.optimizer_state_bytes},
          {"activation", memory.activation_bytes}};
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
    const CoveredSteps covered = covered_steps(process_);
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
                {"spans", process_.totals.spans},
                {"dropped", history_.dropped_spans},
                {"dropped_other_records", dropped_other_records(history_)}};
    report["threads"] = threads();
    report["ops"] = totals(process_.totals.operators);
    report["ranges"] = totals(process_.totals.ranges);
    report["ops_by_shape"] = shapes();
    report["kernels"] = Json::array();
    report["gpu"] = nullptr;
    const MemoryReport memory(process_, inventory_);
    report["modules"] = modules(memory.by_module(last_detailed_step_));
    report["optimizers"] = optimizers();
    report["parameters"] = parameters();
    report["buffers"] = buffers();
    report["memory"] = memory.json();
    report["step_history"] = steps();
    report["logged"] = logged();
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
      const GradientSample* sample =
          last_detailed_step_ ? history_.gradient_at(id, *last_detailed_step_) : nullptr;
      const bool measured = sample != nullptr && sample->state == GradientState::Measured;
      entry["gradient"] = measured ? statistics_json(*sample) : Json();
      add_gradient_history(id, entry);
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

  void add_gradient_history(ParameterId id, Json& entry) const {
    Json::object_t norms;
    std::map<GradientState, StepRanges> unmeasured;
    if (const auto found = history_.gradients.find(id); found != history_.gradients.end()) {
      for (const GradientSample& sample : found->second) {
        if (sample.state == GradientState::Measured) {
          // Steps are distinct, and operator[] would search the whole object for each.
          norms.emplace_back(std::to_string(sample.step), number(sample.statistics.norm()));
        } else {
          append_step(unmeasured[sample.state], sample.step);
        }
      }
    }
    entry["gradient_none_steps"] = unmeasured[GradientState::None];
    entry["gradient_frozen_steps"] = unmeasured[GradientState::Frozen];
    entry["gradient_unreadable_steps"] = unmeasured[GradientState::Unreadable];
    entry["gradient_norms"] = std::move(norms);
  }

  Json steps() const {
    constexpr std::array kDetailNames{"light", "partial", "full"};
    Json list = Json::array();
    for (const Step& step : history_.steps) {
      Json phases;
      const auto parts_ns = step_parts_ns(step);
      for (std::size_t i = 0; i < parts_ns.size(); ++i) phases[kStepPartNames[i]] = microseconds(parts_ns[i]);
      list.push_back({{"step", list.size()},
                      {"begin_us", microseconds(step.time.begin_ns - process_.time.begin_ns)},
                      {"duration_us", microseconds(step.time.duration_ns())},
                      {"phases_us", std::move(phases)},
                      {"loss", number(step.loss)},
                      {"gradient_norm", number(step.gradient_norm)},
                      {"live_bytes", or_null(step.live_bytes)},
                      {"peak_bytes", or_null(step.peak_bytes)},
                      {"gradient_pass_us", microseconds(step.gradient_pass_ns)},
                      {"detail", kDetailNames.at(raw(step.detail))},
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

std::string report_json(const Snapshot& snapshot) {
  Json report{{"complete", snapshot.complete},
              {"repairs", Json::array()},
              {"findings", Json::array()},
              {"processes", Json::array()}};
  for (const Repair& repair : snapshot.repairs) {
    report["repairs"].push_back({{"kind", repair.kind}, {"count", repair.count}});
  }
  for (const auto& process : snapshot.processes)
    report["processes"].push_back(ProcessReport(*process).json());
  return report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace stepscope
