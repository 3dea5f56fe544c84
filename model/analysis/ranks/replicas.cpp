#include "model/analysis/ranks/replicas.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "model/analysis/inventory.h"
#include "model/analysis/ranks/matching.h"

namespace stepscope {
namespace {

// Replicas hold the same bits, but light and detailed steps, and other processors, add them up differently.
constexpr double kTolerance = 1e-5;

bool is_same(const Statistics& left, const Statistics& right) {
  if (!std::isfinite(left.norm()) || !std::isfinite(right.norm()))
    return std::isfinite(left.norm()) == std::isfinite(right.norm());
  const double norm = std::max(left.norm(), right.norm());
  const double largest_sum = norm * std::sqrt(static_cast<double>(left.count));
  return std::abs(left.norm() - right.norm()) <= kTolerance * norm &&
         (!left.full || !right.full || std::abs(left.sum - right.sum) <= kTolerance * largest_sum);
}

bool is_same(const GradientSample& left, const GradientSample& right) {
  const bool is_measured = left.state == GradientState::Measured;
  if (is_measured != (right.state == GradientState::Measured)) return false;
  return !is_measured || is_same(left.statistics, right.statistics);
}

// The lowest rank of those that share gradients with this one.
std::optional<std::int32_t> leader_of(const PlacementDefinition& placement) {
  const auto& ranks = placement.replica_ranks.size() > 1 ? placement.replica_ranks : placement.shard_ranks;
  return ranks.size() > 1 ? std::optional(ranks.front()) : std::nullopt;
}

}  // namespace

Replicas::Replicas(const JobIndex& job) : job_(job) {
  std::map<std::pair<std::string, std::string>, std::size_t> numbers;
  std::map<std::pair<std::string, OptimizerId>, std::size_t> bonds;
  const auto bind = [&](Parameter& parameter, const std::string& model, OptimizerId optimizer) {
    const std::size_t bond = bonds.try_emplace({model, optimizer}, bonds.size()).first->second;
    if (std::ranges::count(parameter.bonds, bond) == 0) parameter.bonds.push_back(bond);
  };
  for (std::size_t place = 0; place < job.size(); ++place) {
    std::map<ParameterId, std::size_t> own_numbers;
    for (const auto& [id, name] : take_inventory(job[place]).parameters) {
      const auto [entry, is_new] = numbers.try_emplace({name.model, name.path}, parameters_.size());
      if (is_new) parameters_.push_back({std::vector<ParameterId>(job.size())});
      parameters_[entry->second].ids[place] = id;
      own_numbers[id] = entry->second;
      if (!name.model.empty()) bind(parameters_[entry->second], name.model, OptimizerId::None);
    }
    for (const auto& [id, optimizer] : job[place].catalog.structure->optimizers) {
      for (const ParameterId held : optimizer.groups | std::views::join) {
        if (own_numbers.contains(held)) bind(parameters_[own_numbers[held]], "", id);
      }
    }
  }
  bond_count_ = bonds.size();
}

bool Replicas::losses_differ(std::int64_t step) const {
  std::optional<double> first;
  for (std::size_t place = 0; place < job_.size(); ++place) {
    const Step* own = job_.step(place, step);
    if (!own || !own->loss || !std::isfinite(*own->loss)) continue;
    if (!first) first = own->loss;
    if (std::abs(*own->loss - *first) > kTolerance * std::abs(*first)) return true;
  }
  return false;
}

std::vector<std::int64_t> Replicas::telling_steps() const {
  std::vector<std::int64_t> steps;
  bool has_proof = false;
  for (const Step& step : job_.pacemaker().history.steps.exact()) {
    bool is_alike = step.gradient_norm.has_value();
    std::size_t ranks = 0;
    for (std::size_t place = 0; place < job_.size(); ++place) {
      const Step* own = job_.step(place, step.number);
      ranks += own ? 1 : 0;
      is_alike = is_alike && (!own || own->gradient_norm == step.gradient_norm);
    }
    // A change of sign leaves the norm alone; a detailed step has the sum too.
    const bool is_proof = is_alike && !has_proof && ranks == job_.size() && losses_differ(step.number);
    if (ranks > 1 && (!is_alike || is_proof || step.detail == StepDetail::Full)) steps.push_back(step.number);
    has_proof = has_proof || is_proof;
  }
  return steps;
}

// A rank that took a step of its own would have its later gradients compared with the wrong ones.
bool Replicas::is_numbered_alike(std::int64_t step) const {
  std::map<std::uint32_t, std::uint64_t> last_sequences;
  for (std::size_t place = 0; place < job_.size(); ++place) {
    if (!job_.step(place, step) || !has_all_calls(job_[place], step)) continue;
    const std::vector<const Collective*> calls = calls_in(job_[place], step);
    if (calls.empty() || is_point_to_point(calls.back()->kind)) continue;
    const auto group = job_.group_number(place, calls.back()->group);
    const std::uint64_t sequence = calls.back()->sequence;
    if (group && last_sequences.try_emplace(*group, sequence).first->second != sequence) return false;
  }
  return true;
}

Replicas::Readings Replicas::readings_of(const Parameter& parameter, std::int64_t step) const {
  Readings readings;
  for (std::size_t place = 0; place < job_.size(); ++place) {
    const Process& process = job_[place];
    const GradientSample* sample = process.history.gradient_at(parameter.ids[place], step);
    if (!sample || sample->state == GradientState::Unreadable) continue;
    const PlacementDefinition* placement =
        process.distributed ? process.distributed->placement(sample->placement) : nullptr;
    // Unless someone vouches for it, one that no optimizer is about to take may be yet to be averaged.
    if (placement || sample->point == ReadPoint::OptimizerEntry)
      readings.push_back({place, sample, placement});
  }
  return readings;
}

void Replicas::compare_among(const Readings& readings, Disagreement about, std::vector<Disagreement>& found) {
  // Boyer and Moore's vote.
  const Reading* usual = &readings.front();
  std::size_t votes = 0;
  for (const Reading& reading : readings) {
    if (votes == 0) usual = &reading;
    is_same(*reading.sample, *usual->sample) ? ++votes : --votes;
  }
  const auto differs = [&](const Reading& reading) {
    return reading.sample->point == usual->sample->point && !is_same(*reading.sample, *usual->sample);
  };
  about.has_majority = 2 * std::ranges::count_if(readings, differs) < std::ssize(readings);
  if (!about.has_majority) usual = &readings.front();
  about.usual = usual->place;
  about.usual_sample = usual->sample;
  for (const Reading& reading : readings | std::views::filter(differs)) {
    if (about.odd.empty()) about.odd_sample = reading.sample;
    about.odd.push_back(reading.place);
  }
  if (!about.odd.empty()) found.push_back(std::move(about));
}

std::vector<Disagreement> Replicas::compare(std::int64_t step) {
  std::vector<Disagreement> found;
  if (!is_numbered_alike(step)) {
    has_met_other_numbering_ = true;
    return found;
  }
  // For each model and optimizer, on each rank: with whom it is seen to share gradients in this step.
  std::vector<std::vector<std::optional<std::int32_t>>> leaders(bond_count_);
  const auto note_shared = [&](const Parameter& parameter, std::size_t place, std::int32_t leader) {
    for (const std::size_t bond : parameter.bonds) {
      leaders[bond].resize(job_.size());
      leaders[bond][place] = leader;
    }
    has_compared_ = true;
  };
  std::vector<std::pair<std::size_t, Readings>> differing;  // These two are of those that no one vouches for.
  std::vector<std::pair<std::size_t, Readings>> agreeing;
  for (std::size_t number = 0; number < parameters_.size(); ++number) {
    Parameter& parameter = parameters_[number];
    std::map<std::int32_t, Readings> declared;
    Readings rest;
    for (const Reading& reading : readings_of(parameter, step)) {
      if (!reading.placement) {
        rest.push_back(reading);
      } else if (const auto leader = leader_of(*reading.placement)) {
        note_shared(parameter, reading.place, *leader);
        if (reading.placement->replica_ranks.size() > 1) declared[*leader].push_back(reading);
      }
    }
    for (const Readings& readings : declared | std::views::values)
      compare_among(readings, {number, Expectation::Declared}, found);
    if (declared.size() == 1 && parameter.agreed_since < 0) parameter.agreed_since = step;
    if (rest.size() < 2) continue;
    const GradientSample& first = *rest.front().sample;
    if (!std::ranges::all_of(rest, [&](const Reading& each) { return is_same(*each.sample, first); })) {
      differing.emplace_back(number, std::move(rest));
    } else if (first.state == GradientState::Measured && std::isnormal(first.statistics.norm())) {
      agreeing.emplace_back(number, std::move(rest));
    }
  }
  // The same gradients from different data have been averaged. A few may be the same whatever the data.
  const auto elements_in = [](const auto& parameters) {
    double count = 0;
    for (const auto& [number, readings] : parameters)
      count += static_cast<double>(readings.front().sample->statistics.count);
    return count;
  };
  if (job_[0].distributed && elements_in(agreeing) > elements_in(differing) && losses_differ(step)) {
    for (const auto& [number, readings] : agreeing) {
      for (const Reading& reading : readings)
        note_shared(parameters_[number], reading.place, job_.rank_at(0));
      if (parameters_[number].agreed_since < 0) parameters_[number].agreed_since = step;
    }
  }
  for (const auto& [number, readings] : differing) {
    const Parameter& parameter = parameters_[number];
    if (parameter.agreed_since >= 0 && parameter.agreed_since < step) {
      compare_among(readings, {number, Expectation::Established}, found);
      continue;
    }
    const auto bond =
        std::ranges::find_if(parameter.bonds, [&](std::size_t it) { return !leaders[it].empty(); });
    if (bond == parameter.bonds.end()) continue;
    std::map<std::int32_t, Readings> companies;
    for (const Reading& reading : readings) {
      if (const auto leader = leaders[*bond][reading.place]) companies[*leader].push_back(reading);
    }
    for (const Readings& company : companies | std::views::values)
      compare_among(company, {number, Expectation::ByCompany}, found);
  }
  return found;
}

bool Replicas::began_alike(std::size_t parameter, std::size_t place, std::size_t other) const {
  const auto& weights = job_[place].history.weights;
  const auto log = weights.find(id_on(place, parameter));
  if (log == weights.end() || log->second.empty()) return true;
  const WeightSample& first = log->second.front();
  const WeightSample* theirs = job_[other].history.weight_at(id_on(other, parameter), first.step);
  // Once it has been updated by different gradients, it says nothing of how it began.
  const auto& gradients = job_[place].history.gradients;
  const auto updates = gradients.find(id_on(place, parameter));
  const bool is_untouched =
      updates == gradients.end() || updates->second.empty() || first.step <= updates->second.front().step;
  return !theirs || !is_untouched || is_same(first.statistics, theirs->statistics);
}

}  // namespace stepscope
