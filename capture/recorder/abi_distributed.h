/* The part of the core's C ABI for distributed jobs. model/format/distributed.h explains the fields. */
#pragma once

#include "capture/recorder/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { /* ss_collective.kind */
       SS_BARRIER = 1,
       SS_ALL_REDUCE,
       SS_ALL_GATHER,
       SS_REDUCE_SCATTER,
       SS_ALL_TO_ALL,
       SS_BROADCAST,
       SS_REDUCE,
       SS_GATHER,
       SS_SCATTER,
       SS_SEND,
       SS_RECEIVE
};
enum { SS_COMPLETED = 1, SS_FAILED, SS_ISSUED }; /* How a collective ends. */

/* The default group has been made, for the first time or anew. */
SS_API void ss_join_job(int32_t rank, int32_t world_size);

/* ---- Collectives: from the shim, on any thread ---- */

typedef struct ss_group {
  const char* name;
  const char* description;
  const char* backend;
  int32_t size;
  int32_t own_rank;
  const int32_t* ranks;
  size_t rank_count;
  uint64_t earlier_collectives; /* From before the recording. */
} ss_group;

typedef struct ss_collective {
  uint32_t group;
  uint8_t kind;
  int32_t peer;
  uint64_t input_bytes;
  uint64_t output_bytes;
  bool runs_on_host; /* So that its end will be its completion. */
} ss_collective;

typedef struct ss_call {
  uint64_t recording; /* 0 if the call is not being recorded. */
  uint64_t number;
} ss_call;

SS_API uint32_t ss_find_group(const char* name, const char* backend); /* 0 until it is defined. */
SS_API uint32_t ss_define_group(const ss_group* group);
SS_API ss_call ss_collective_begin(const ss_collective* collective);
SS_API void ss_collective_end(ss_call call, uint8_t outcome); /* The first end counts. */

/* ---- Gradients that are spread over ranks: from the front end ---- */

typedef struct ss_placement {
  const char* text;
  const int32_t* shard_ranks;
  size_t shard_rank_count;
  const int32_t* replica_ranks;
  size_t replica_rank_count;
  bool is_partial;
} ss_placement;

typedef struct ss_placed_gradient {
  const ss_tensor* parameter;
  const ss_tensor*
      gradient; /* Null for None. The front end puts in the tensor that has this rank's values. */
  uint32_t placement;
} ss_placed_gradient;

/* Called within the front end's own calls, just before gradients are read. */
typedef void (*ss_place_gradients)(void* context, ss_placed_gradient* gradients, size_t count);

SS_API uint32_t ss_define_placement(const ss_placement* placement); /* Equal ones get the same ID. */
SS_API void ss_set_gradient_placer(ss_place_gradients place, void* context);

#ifdef __cplusplus
}
#endif
