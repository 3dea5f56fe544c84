#include "model/analysis/memory_json.h"

#include "model/analysis/memory/block_groups.h"
#include "model/analysis/memory/growth.h"

namespace stepscope {
namespace {

Json categories_json(const CategoryBytes& bytes) {
  Json object;
  for (const MemoryCategory category : kMemoryCategories) object[category_key(category)] = bytes[category];
  return object;
}

class MemoryReport {
 public:
  MemoryReport(const Process& process, const Inventory& inventory, const RunMemory& memory)
      : process_(process), inventory_(inventory), memory_(memory) {}

  Json json() const {
    const bool is_cpu = memory_.allocator.is_cpu();
    Json report = is_cpu ? Json::object() : Json{{"device", memory_.allocator.device}};
    report["peak_bytes"] = or_null(memory_.peak_bytes);
    if (!is_cpu) report["peak_reserved_bytes"] = or_null(memory_.peak_reserved_bytes);
    report["complete"] = memory_.complete;
    report["peak_by_category"] = memory_.peak_step ? categories_json(memory_.peak_by_category) : Json();
    if (is_cpu) report["unseen_by_device"] = Json::object();
    for (const auto& [device, bytes] : memory_.unseen_by_device)
      report["unseen_by_device"][device] = categories_json(bytes);
    report["at_peak"] =
        memory_.peak_step ? moment(*memory_.peak_step, memory_.peak_step->peak.time_ns) : Json();
    report["growth"] = growth();
    if (!is_cpu) report["steps"] = steps();
    report["out_of_memory"] = refusals();
    return report;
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

  Json moment(const StepMemory& step, std::int64_t time_ns) const {
    const CategoryBytes by_category = step.bytes_at(time_ns);
    Json alive = Json::array();
    for (const auto& [example, count, bytes] : group_blocks(step.alive_at(time_ns))) {
      alive.emplace_back(group(example, count, bytes))["unseen"] = example.unseen();
    }
    return {{"step", step.step == StepMemory::kSetUp ? Json() : Json(step.step)},
            {"time_us", microseconds(time_ns - process_.time.begin_ns)},
            {"bytes", by_category.total()},
            {"by_category", categories_json(by_category)},
            {"alive", std::move(alive)}};
  }

  Json steps() const {
    const AllocatorCounts counts(process_.history, memory_.allocator);
    Json list = Json::array();
    for (const Step& step : process_.history.steps.exact()) {
      const StepBytes bytes = counts.of_step(step);
      if (!bytes.live) continue;
      list.push_back({{"step", step.number},
                      {"live_bytes", *bytes.live},
                      {"peak_bytes", *bytes.peak},
                      {"reserved_bytes", *bytes.reserved}});
    }
    return list;
  }

  // A search for the largest batch may be refused thousands of times, so only the last lists what was alive.
  Json refusals() const {
    const AllocatorCounts counts(process_.history, memory_.allocator);
    Json list = Json::array();
    std::optional<std::int64_t> last_ns;
    for (const auto& [allocator, seen] : refusals_of(process_.history)) {
      if (allocator != memory_.allocator) continue;
      last_ns = seen.time_ns;
      const bool is_compacted = process_.history.steps.bucket_at(seen.time_ns) != nullptr;
      list.push_back({{"step", is_compacted ? Json() : Json(process_.history.step_holding(seen.time_ns))},
                      {"time_us", microseconds(seen.time_ns - process_.time.begin_ns)},
                      {"asked_bytes", seen.count},
                      {"free_bytes", process_.info.trace ? Json() : Json(seen.total)},
                      {"reserved_bytes", or_null(counts.reserved_at(seen.time_ns))},
                      {"at_failure", Json()}});
    }
    const StepMemoryPtr step = last_ns ? memory_.at(*last_ns) : nullptr;
    if (step && step->complete) list.back()["at_failure"] = moment(*step, *last_ns);
    return list;
  }

  Json growth() const {
    const MemoryGrowth growth = find_growth(process_, memory_);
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
  const RunMemory& memory_;
};

}  // namespace

Json memory_json(const Process& process, const Inventory& inventory, const RunMemory& memory) {
  Json devices = Json::array();
  for (const Allocator allocator : allocators_of(process)) {
    if (!allocator.is_cpu())
      devices.push_back(MemoryReport(process, inventory, *analyse_memory(process, allocator)).json());
  }
  Json report = MemoryReport(process, inventory, memory).json();
  report["devices"] = std::move(devices);
  return report;
}

Json module_memory_json(const std::map<ModuleId, ModuleMemory>& modules, ModuleId id) {
  if (modules.empty()) return {};
  const auto found = modules.find(id);
  const ModuleMemory memory = found != modules.end() ? found->second : ModuleMemory{};
  return {{"parameter", memory.parameter_bytes},
          {"gradient", memory.gradient_bytes},
          {"optimizer_state", memory.optimizer_state_bytes},
          {"activation", memory.activation_bytes}};
}

}  // namespace stepscope
