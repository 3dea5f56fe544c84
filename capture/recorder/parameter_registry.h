// The modules, optimizers and parameters of a process, and their IDs. Used under the step tracker's lock,
// but for leaf_owner().
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/recorder/event_log.h"

namespace stepscope {

// A parameter or buffer as of the last update(). `tensor` is valid only during the call that updated.
struct LiveParameter {
  ParameterId id{};
  const ss_tensor* tensor = nullptr;
  bool is_buffer = false;
  std::vector<OptimizerId> optimizers;

  bool belongs_to(OptimizerId optimizer) const {
    return std::ranges::find(optimizers, optimizer) != optimizers.end();
  }
  bool belongs_to_any(const std::set<OptimizerId>& some) const {
    return std::ranges::any_of(optimizers, [&](OptimizerId each) { return some.contains(each); });
  }
};

struct LeafOwner {
  ParameterId parameter{};
  ModuleId module{};
};

class ParameterRegistry {
 public:
  ParameterRegistry(const ss_torch& torch, EventLog& log) : torch_(torch), log_(log) {}

  ModuleId define_module(ModuleDefinition module);
  void retire_module(ModuleId id, bool replaced);
  OptimizerId define_optimizer(OptimizerId id, std::string class_name, std::string name);
  void retire_optimizer(OptimizerId id) { optimizers_.erase(id); }

  // Cheap while the same objects sit in the same slots.
  void update(std::span<const ss_slot> slots);

  const std::vector<LiveParameter>& parameters() const { return live_; }
  bool has_new_modules() const { return has_new_modules_; }  // Since the last update().
  std::int64_t trainable_bytes() const { return trainable_bytes_; }
  std::size_t optimizer_count() const { return optimizers_.size(); }
  ParameterId parameter_of(const void* handle) const;
  std::vector<std::string> paths_of(ParameterId id) const;  // Each also as "Model:path".
  LeafOwner leaf_owner(const ss_tensor* leaf);              // Any thread.

 private:
  struct Place {
    std::uint8_t role = 0;
    std::uint32_t owner = 0;
    std::string name;
    auto operator<=>(const Place&) const = default;
  };

  // What a handle was when last seen, to tell the same object from another at its address.
  struct Sighting {
    ParameterId id{};
    StorageId storage{};
    std::vector<Place> places;
  };

  struct Form {
    std::vector<std::int64_t> sizes;
    std::uint8_t dtype = 0;
    std::int8_t device_type = 0;
    std::int8_t device_index = 0;
    bool describes(const ss_tensor_view& view) const;
  };

  struct Known {
    ParameterDefinition definition;
    Form form;
  };

  using Sightings = std::unordered_map<const void*, Sighting>;

  ModuleId other_modules();
  OptimizerId new_optimizer_id();
  ParameterId new_parameter_id();  // None past the limit.
  bool same_objects(std::span<const ss_slot> slots) const;
  Sightings sight(std::span<const ss_slot> slots);
  void assign_ids(std::span<const ss_slot> slots, Sightings& sightings);
  bool has_sizes(ParameterId id, const ss_tensor* tensor) const;
  void rebuild(std::span<const ss_slot> slots);
  void define_attributes(std::span<const ss_slot> slots);
  void define_groups(std::span<const ss_slot> slots);
  void follow_tensors(std::span<const ss_slot> slots);

  const ss_torch& torch_;
  EventLog& log_;
  std::map<ModuleId, ModuleDefinition> modules_;
  std::set<ModuleId> freed_modules_;
  std::map<OptimizerId, OptimizerDefinition> optimizers_;
  std::unordered_map<ParameterId, Known> known_;
  std::set<ParameterId> changed_;
  Sightings sightings_;
  std::vector<ss_slot> last_slots_;
  std::vector<LiveParameter> live_;
  std::vector<std::size_t> slot_of_live_;
  std::vector<Known*> known_of_live_;
  bool has_new_modules_ = false;
  std::int64_t trainable_bytes_ = 0;
  std::uint32_t last_module_id_ = 0;
  std::uint32_t last_optimizer_id_ = 0;
  std::uint32_t last_parameter_id_ = 0;

  std::mutex leaves_mutex_;
  std::unordered_map<const ss_tensor*, LeafOwner> leaves_;
};

}  // namespace stepscope
