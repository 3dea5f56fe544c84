#pragma once

#include "model/store/history.h"

namespace stepscope {

// Brings History::recording up to date. Call it first: steps are built from its pauses.
void ingest_recording_state(const Summary& summary, History& history);

// Whether a record of this time belongs to a step that a pause left unfinished, and so to no numbered one.
bool is_of_unrecorded_step(const History& history, std::int64_t time_ns, const Step& next);

}  // namespace stepscope
