// What an Observation says, and which of its fields say it. Stored in captures: append only.
#pragma once

#include <cstdint>

namespace stepscope {

enum class ObservationKind : std::uint8_t {
  // `text` tells the user why something is not being recorded; `name` is its subject: "gpu".
  Notice,
  // An anomaly switched detail on for the next `count` steps; `text` says which.
  DetailRequested,
  // On a device, where operators are not scanned: `count` of the `total` elements that the call `span` of
  // `module` returned are NaN or infinite.
  NonFiniteModuleOutput,
  // The activation `span`, called `name`, at `source`, after the layer `module`: `count` of its `total` units
  // gave zero for the whole batch, and `value` of them have done so for several batches.
  InactiveUnits,
  // Device number `value` could not give `count` bytes; `total` were free on it.
  OutOfMemory,
  // One of the recorder's tables is full, at `count` entries. `text` says which, and what follows.
  LimitReached,
  // torch.compile worked on `text` for the `count` nanoseconds up to this moment, for a call at `source`.
  // It had compiled that `total` times before.
  Compilation,
};

}  // namespace stepscope
