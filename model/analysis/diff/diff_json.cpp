#include "model/analysis/diff/run_diff.h"
#include "model/analysis/json_values.h"

namespace stepscope {
namespace {

Json time_json(const Change& ns) {
  const auto in_us = [](std::optional<double> value) { return value ? Json(*value / 1000) : Json(); };
  return {{"a_us", in_us(ns.a)},
          {"b_us", in_us(ns.b)},
          {"difference_us", in_us(ns.difference())},
          {"margin_us", in_us(ns.margin)},
          {"verdict", verdict_name(ns.verdict)}};
}

Json rows_json(const std::vector<TimeRow>& rows) {
  Json list = Json::array();
  for (const TimeRow& row : rows) {
    Json& entry = list.emplace_back(Json{{"name", row.name}});
    entry.update(time_json(row.ns));
    if (row.calls.a || row.calls.b)
      entry.update({{"a_calls", number(row.calls.a)}, {"b_calls", number(row.calls.b)}});
  }
  return list;
}

Json memory_json(const std::vector<MemoryRow>& rows) {
  Json list = Json::array();
  for (const MemoryRow& row : rows) {
    list.push_back({{"allocator", row.allocator},
                    {"name", row.name},
                    {"a_bytes", static_cast<std::uint64_t>(*row.bytes.a)},
                    {"b_bytes", static_cast<std::uint64_t>(*row.bytes.b)},
                    {"verdict", verdict_name(row.bytes.verdict)}});
  }
  return list;
}

Json point_json(const std::optional<CurvePoint>& point) {
  return point ? Json{{"step", point->step}, {"a", number(point->a)}, {"b", number(point->b)}} : Json();
}

Json curve_json(const CurveDiff& curve) {
  return {{"compared_steps", curve.compared_steps},
          {"first", point_json(curve.first)},
          {"farthest", point_json(curve.farthest)},
          {"mean_distance", number(curve.mean_distance)}};
}

Json name_json(const ListedName& name) { return {{"path", name.path}, {"model", name.model}}; }

Json gradients_json(const GradientDiff& diff) {
  Json entry{{"first_to_part", Json()},
             {"parameters", Json::array()},
             {"only_in_a", Json::array()},
             {"only_in_b", Json::array()}};
  if (diff.first_to_part) {
    Json& first = entry["first_to_part"] = name_json(diff.first_to_part->name);
    first.update(point_json(diff.first_to_part->norms.first));
    first["parameters_in_that_step"] = diff.parting_together;
  }
  for (const ParameterDiff& each : diff.parameters)
    entry["parameters"].emplace_back(name_json(each.name)).update(curve_json(each.norms));
  for (const ListedName& name : diff.only_in_a) entry["only_in_a"].push_back(name_json(name));
  for (const ListedName& name : diff.only_in_b) entry["only_in_b"].push_back(name_json(name));
  return entry;
}

}  // namespace

std::string diff_json(const RunDiff& diff) {
  Json report{
      {"tolerance_percent", diff.tolerance_percent}, {"notes", diff.notes}, {"processes", Json::array()}};
  for (const ProcessDiff& each : diff.processes) {
    report["processes"].push_back(
        {{"rank", or_null(each.rank)},
         {"notes", each.notes},
         {"timed_steps", {{"kind", each.timed_kind}, {"a", each.timed_steps.a}, {"b", each.timed_steps.b}}},
         {"step_time", each.step_ns ? time_json(*each.step_ns) : Json()},
         {"phases", rows_json(each.phases)},
         {"detailed_steps", {{"a", each.detailed_steps.a}, {"b", each.detailed_steps.b}}},
         {"modules", rows_json(each.modules)},
         {"ops", rows_json(each.operators)},
         {"kernels", rows_json(each.kernels)},
         {"memory", memory_json(each.memory)},
         {"loss", curve_json(each.gradients.loss)},
         {"gradients", gradients_json(each.gradients)}});
  }
  return report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace stepscope
