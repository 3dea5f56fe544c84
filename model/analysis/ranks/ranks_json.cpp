#include <array>
#include <functional>
#include <utility>

#include "model/analysis/ranks/rank_totals.h"
#include "model/analysis/ranks/ranks_report.h"

namespace stepscope {
namespace {

Json time_json(std::optional<std::int64_t> time_ns) {
  return time_ns ? Json(microseconds(*time_ns)) : Json();
}

Json collective_json(const JobIndex& job, const MatchedCollective& matched, std::int64_t step) {
  constexpr std::array kStates{"open", "completed", "failed", "issued"};
  Json calls = Json::array();
  for (const Arrival& arrival : matched.arrivals) {
    calls.push_back({{"rank", job.rank_at(arrival.place)},
                     {"state", kStates.at(raw(arrival.call->state))},
                     {"input_bytes", arrival.call->input_bytes},
                     {"output_bytes", arrival.call->output_bytes},
                     {"duration_us", arrival.time ? time_json(arrival.time->duration_ns()) : Json()},
                     {"waiting_us", time_json(arrival.waiting_ns)}});
  }
  return {{"step", step == kBeforeSteps ? Json() : Json(step)},
          {"kind", name_of(matched.call().kind)},
          {"group", matched.group->name},
          {"backend", matched.group->backend},
          {"sequence", matched.call().sequence},
          {"transfer_us", time_json(matched.transfer_ns)},
          {"last_rank", matched.last ? Json(job.rank_at(matched.arrivals[*matched.last].place)) : Json()},
          {"absent_ranks", matched.absent},
          {"calls", std::move(calls)}};
}

Json step_json(const JobIndex& job, const StepWaits& waits, std::int64_t step) {
  const auto by_rank = [&](const auto& time_of) {
    Json list = Json::array();
    for (const RankStep& rank : waits.ranks) list.push_back(time_json(std::invoke(time_of, rank)));
    return list;
  };
  const auto duration_of = [](const RankStep& rank) {
    return rank.step ? std::optional(rank.step->time.duration_ns()) : std::nullopt;
  };
  const auto latest = waits.latest();
  return {{"step", step},
          {"last_rank", latest ? Json(job.rank_at(*latest)) : Json()},
          {"from_totals", waits.is_from_totals},
          {"duration_us", by_rank(duration_of)},
          {"in_collectives_us", by_rank(&RankStep::in_collectives_ns)},
          {"waiting_us", by_rank(&RankStep::waiting_ns)},
          {"late_us", by_rank(&RankStep::late_ns)}};
}

Json job_json(const JobIndex& job) {
  Json steps = Json::array();
  Json collectives = Json::array();
  const auto list_collectives = [&](std::int64_t step) {
    std::vector<MatchedCollective> all = match_collectives(job, step);
    for (const MatchedCollective& matched : all) {
      // Ranks may call it in different steps.
      if (matched.arrivals.front().is_in_step) collectives.push_back(collective_json(job, matched, step));
    }
    return all;
  };
  std::vector<RankTotal> totals(job.size());
  list_collectives(kBeforeSteps);
  for (const Step& step : job.pacemaker().history.steps.exact()) {
    const StepWaits waits = step_waits(job, step.number, list_collectives(step.number));
    add_to_totals(waits, totals);
    steps.push_back(step_json(job, waits, step.number));
  }
  list_collectives(job.step_count());

  Json ranks = Json::array();
  for (std::size_t place = 0; place < job.size(); ++place) {
    const RankTotal& total = totals[place];
    const auto& distributed = job[place].distributed;
    ranks.push_back({{"rank", job.rank_at(place)},
                     {"pid", job[place].info.pid},
                     {"mean_step_us", time_json(total.duration.mean_ns())},
                     {"mean_in_collectives_us", time_json(total.in_collectives.mean_ns())},
                     {"mean_waiting_us", time_json(total.waiting.mean_ns())},
                     {"mean_late_us", time_json(total.late.mean_ns())},
                     {"steps_with_waiting", total.waiting.steps},
                     {"steps_last", total.latest_in_steps},
                     {"forgotten_collectives", distributed ? distributed->forgotten_collectives : 0}});
  }
  return {{"world_size", job[0].info.world_size > 0 ? Json(job[0].info.world_size) : Json()},
          {"missing_ranks", job.missing_ranks()},
          {"ranks", std::move(ranks)},
          {"steps", std::move(steps)},
          {"collectives", std::move(collectives)}};
}

}  // namespace

Json jobs_json(const Snapshot& snapshot) {
  Json list = Json::array();
  for (const JobIndex& job : JobIndex::all_of(snapshot)) list.push_back(job_json(job));
  return list;
}

}  // namespace stepscope
