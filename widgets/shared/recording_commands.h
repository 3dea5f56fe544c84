// Changes how a live run is recorded. Each of these goes to every process that is still running, and names a
// step that none of them should have reached by then, so that ranks act on the same one.
#pragma once

#include <cstdint>

#include "widgets/shared/session.h"

namespace stepscope {

inline constexpr std::uint32_t kStepsInFull = 10;

// `run` is the newest snapshot, which the session's is not while its views are held still.
void record_in_full(Session& session, const Snapshot& run);
void set_detail_level(Session& session, const Snapshot& run, DetailMode level);
void pause_recording(Session& session, const Snapshot& run);
void resume_recording(Session& session, const Snapshot& run);

bool is_recording_paused(const Process& process);  // Now; false once it has ended.

}  // namespace stepscope
