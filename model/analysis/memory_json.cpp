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
    Json report{{"peak_bytes", or_null(memory_.peak_bytes)}, {"complete", memory_.complete}};
    report["peak_by_category"] = memory_.peak_step ? categories_json(memory_.peak_by_category) : Json();
    Json& unseen = report["unseen_by_device"] = Json::object();
    for (const auto& [device, bytes] : memory_.unseen_by_device) unseen[device] = categories_json(bytes);
    report["at_peak"] = memory_.peak_step ? at_peak(*memory_.peak_step) : Json();
    report["growth"] = growth();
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
  return MemoryReport(process, inventory, memory).json();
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
