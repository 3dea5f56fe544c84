// What a viewer may ask of a running job. None of it names a path or runs code.
#pragma once

#include <cstdint>
#include <variant>

#include "model/format/summary.h"

namespace stepscope {

// Copies the tensor once, at the next reading of its gradient; optimizer state, after the next update.
struct FetchTensor {
  BindingKey tensor;
  bool operator==(const FetchTensor&) const = default;
};

// Sends tiles of a copy that the job still holds.
struct FetchTiles {
  CopyId copy{};
  std::uint32_t first_tile = 0;
  std::uint32_t tile_count = 0;
  bool operator==(const FetchTiles&) const = default;
};

// The rest take effect at the end of a step. They name it, so that every rank acts on the same one; a job
// that is past it acts at its next.

struct PauseRecording {
  std::int64_t first_step = 0;  // That is not recorded.
  bool operator==(const PauseRecording&) const = default;
};

struct ResumeRecording {
  std::int64_t unrecorded_steps = 0;  // Once so many have ended, in all pauses together.
  bool operator==(const ResumeRecording&) const = default;
};

struct RecordInFull {
  static constexpr std::uint32_t kMostSteps = 1000;

  std::int64_t first_step = 0;
  std::uint32_t steps = 0;
  bool operator==(const RecordInFull&) const = default;
};

struct SetDetailLevel {
  std::int64_t first_step = 0;
  bool all = false;  // Otherwise auto.
  bool operator==(const SetDetailLevel&) const = default;
};

using Command =
    std::variant<FetchTensor, FetchTiles, PauseRecording, ResumeRecording, RecordInFull, SetDetailLevel>;

}  // namespace stepscope
