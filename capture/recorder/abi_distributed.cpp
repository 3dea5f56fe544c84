#include "capture/recorder/abi_distributed.h"

#include "capture/recorder/clock.h"
#include "capture/recorder/current.h"

using namespace stepscope;

static_assert(SS_BARRIER == raw(CollectiveKind::Barrier) && SS_ALL_TO_ALL == raw(CollectiveKind::AllToAll) &&
              SS_RECEIVE == raw(CollectiveKind::Receive));
static_assert(SS_COMPLETED == raw(CollectiveState::Completed) && SS_FAILED == raw(CollectiveState::Failed) &&
              SS_ISSUED == raw(CollectiveState::Issued));

void ss_join_job(int32_t rank, int32_t world_size) {
  while_recording([&](ThreadContext& context) {
    EventLog& log = context.recorder->log;
    log.collectives.forget_groups();
    log.definitions.change_process([&](ProcessInfo& process) {
      process.rank = rank;
      process.world_size = world_size;
      process.job = job_from_launcher();
    });
  });
}

uint32_t ss_find_group(const char* name, const char* backend) {
  return while_recording([&](ThreadContext& context) {
    return raw(context.recorder->log.collectives.find_group(name, backend));
  });
}

uint32_t ss_define_group(const ss_group* group) {
  return while_recording([&](ThreadContext& context) {
    return raw(context.recorder->log.collectives.define_group(
        {.name = group->name,
         .description = group->description,
         .backend = group->backend,
         .size = group->size,
         .own_rank = group->own_rank,
         .ranks = {group->ranks, group->ranks + group->rank_count}},
        group->earlier_collectives));
  });
}

ss_call ss_collective_begin(const ss_collective* collective) {
  return while_recording([&](ThreadContext& context) {
    EventLog& log = context.recorder->log;
    const Collective call{.begin_ns = now_ns(),
                          .input_bytes = collective->input_bytes,
                          .output_bytes = collective->output_bytes,
                          .group = GroupId{collective->group},
                          .thread = context.writer->thread,
                          .peer = collective->peer,
                          .kind = CollectiveKind{collective->kind}};
    if (log.paused) {
      log.collectives.skip(call);
      return ss_call{};
    }
    const std::uint64_t number = log.collectives.begin(call, collective->runs_on_host);
    return ss_call{number == 0 ? 0 : context.recording, number};
  });
}

void ss_collective_end(ss_call call, uint8_t outcome) {
  const std::int64_t end_ns = now_ns();
  while_recording([&](ThreadContext& context) {
    if (call.recording == context.recording)
      context.recorder->log.collectives.end(call.number, CollectiveState{outcome}, end_ns);
  });
}

uint32_t ss_define_placement(const ss_placement* placement) {
  return with_tracker([&](StepTracker& tracker, ThreadWriter&) {
    const std::int32_t* shards = placement->shard_ranks;
    const std::int32_t* replicas = placement->replica_ranks;
    return raw(
        tracker.values.placer.define({.text = placement->text,
                                      .shard_ranks = {shards, shards + placement->shard_rank_count},
                                      .replica_ranks = {replicas, replicas + placement->replica_rank_count},
                                      .is_partial = placement->is_partial}));
  });
}

void ss_set_gradient_placer(ss_place_gradients place, void* context) {
  with_tracker([&](StepTracker& tracker, ThreadWriter&) { tracker.values.placer.ask(place, context); });
}
