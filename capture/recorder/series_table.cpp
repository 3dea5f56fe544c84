#include "capture/recorder/series_table.h"

#include "capture/recorder/clock.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostLoggedNames = 2000;
constexpr std::size_t kMostSettingsOfGroup = 200;
constexpr std::size_t kLongestName = 256;

}  // namespace

StringId SeriesTable::logged(std::string_view name) {
  name = name.substr(0, kLongestName);
  if (const auto known = logged_.find(name); known != logged_.end()) return known->second;
  if (logged_.size() >= kMostLoggedNames) {
    definitions_.limits.reached("logged names", kMostLoggedNames, "values under further names are left out");
    return StringId::None;
  }
  return logged_.emplace(name, definitions_.intern(name, DefinitionTable::Room::Reserved)).first->second;
}

std::optional<Hyperparameter> SeriesTable::change(OptimizerId optimizer, std::uint32_t group,
                                                  std::string_view name, std::string_view json) {
  auto& values = hyperparameters_[{optimizer, group}];
  auto value = values.find(name);
  if (value == values.end() && values.size() >= kMostSettingsOfGroup) {
    definitions_.limits.reached("settings in an optimizer's group", kMostSettingsOfGroup,
                                "further ones are left out");
    return std::nullopt;
  }
  if (value == values.end()) value = values.emplace(name, "").first;
  if (value->second == json) return std::nullopt;
  value->second = json;
  return Hyperparameter{now_ns(), optimizer, group, definitions_.intern(name), value->second};
}

void SeriesTable::forget(OptimizerId optimizer) {
  std::erase_if(hyperparameters_, [&](const auto& entry) { return entry.first.first == optimizer; });
}

}  // namespace stepscope
