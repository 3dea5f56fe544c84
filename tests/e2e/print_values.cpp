// print_values CAPTURE: every value of its history as JSON, of which the report has only a part.
#include <iostream>

#include "model/analysis/json_values.h"
#include "model/sources/source.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

Json to_json(const Statistics& values) {
  Json json{{"norm", number(values.norm())}, {"nans", values.nans}, {"infinities", values.infinities}};
  if (values.full) {
    json.update({{"zeros", values.zeros},
                 {"sum", number(values.sum)},
                 {"minimum", number(values.minimum)},
                 {"maximum", number(values.maximum)}});
  }
  return json;
}

Json to_json(const GradientSample& sample) {
  Json json = to_json(sample.statistics);
  json.update({{"state", raw(sample.state)},
               {"point", raw(sample.point)},
               {"scale", number(sample.loss_scale)},
               {"carried_over", sample.carried_over}});
  return json;
}

Json to_json(const WeightSample& sample) {
  Json json = to_json(sample.statistics);
  if (sample.update)
    json.update({{"ratio", number(sample.update->ratio())}, {"sampled", sample.update->elements}});
  return json;
}

Json to_json(const HistogramSample& sample) {
  Json bins = Json::array();
  for (std::size_t bin = 0; bin < sample.histogram->counts.size(); ++bin) {
    const std::uint64_t count = sample.histogram->counts[bin];
    if (count > 0) bins.push_back({sample.histogram->lower_edge(bin), count});
  }
  return bins;
}

Json to_json(const Process& process) {
  const History& history = process.history;
  const auto by_path_and_step = [&](const auto& logs) {
    Json json = Json::object();
    for (const auto& [parameter, samples] : logs) {
      for (const auto& sample : samples)
        json[process.catalog.parameter_path(parameter)][std::to_string(sample.step)] = to_json(sample);
    }
    return json;
  };
  Json json{{"gradients", by_path_and_step(history.gradients)},
            {"before_clipping", by_path_and_step(history.gradients_before_clipping)},
            {"gradient_histograms", by_path_and_step(history.gradient_histograms)},
            {"weights", by_path_and_step(history.weights)},
            {"weight_histograms", by_path_and_step(history.weight_histograms)},
            {"observations", Json::array()}};
  for (const Step& step : history.steps.exact()) {
    json["steps"].push_back({{"loss", number(step.loss)},
                             {"norm", number(step.gradient_norm)},
                             {"norm_before_clipping", number(step.norm_before_clipping)},
                             {"skipped", step.skipped},
                             {"detailed", step.detail == StepDetail::Full}});
  }
  for (const Observation& seen : history.observations) {
    json["observations"].push_back({{"kind", raw(seen.kind)},
                                    {"step", history.step_holding(seen.time_ns)},
                                    {"module", process.catalog.module_label(seen.module)}});
  }
  return json;
}

}  // namespace
}  // namespace stepscope

int main(int count, char** arguments) try {
  stepscope::Store store;
  stepscope::read_source(count == 2 ? arguments[1] : "", store);
  std::cout << stepscope::to_json(*store.snapshot()->processes.at(0)) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "print_values: " << error.what() << '\n';
  return 2;
}
