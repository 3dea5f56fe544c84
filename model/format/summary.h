// Records that every step has, detailed or light. Each list is in time order, and so are the frames.
// A record belongs to the step whose (begin, end] holds its time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/format/detail.h"
#include "model/format/distributed.h"
#include "model/format/ids.h"
#include "model/format/statistics.h"

namespace stepscope {

// Stored in captures: append only.
enum class MarkKind : std::uint8_t {
  // Phases may nest, as a closure's do in the optimizer's. The inner phase owns the time.
  DataBegin,
  DataEnd,
  ForwardBegin,  // subject: the outermost module.
  ForwardEnd,
  BackwardBegin,
  BackwardEnd,
  OptimizerBegin,  // subject: the optimizer, as for the next four.
  OptimizerEnd,
  OptimizerSkipped,  // By GradScaler. In place of Begin and End, or between them for a fused optimizer.
  OptimizerCreated,
  OptimizerDestroyed,
  // Noticed at this time, with no optimizer step since the last backward. subject: 1 if noticed only at the
  // next backward, so that the forward pass before it belongs to the new step.
  WeightsWritten,
  GradientsCleared,
  UserStep,
  DetailOn,  // subject: a DetailReason. Repeated when the reason changes.
  DetailOff,
  Stopped,  // The recording's last mark.
  // From a trace: step 0 begins here, and only UserStep ends a step. subject: the trace's own number for it.
  StepsBegin,
  // Until Resumed there are no other marks but those of optimizers being created and destroyed.
  Paused,
  StillPaused,  // subject: how many steps have ended in this pause. They get no numbers.
  Resumed,      // subject: likewise.
  DetailLevel,  // Changed while recording. subject: the new DetailMode.
};

struct Mark {
  std::int64_t time_ns = 0;
  MarkKind kind{};
  std::uint32_t subject = 0;
  bool operator==(const Mark&) const = default;
};

enum class GradientState : std::uint8_t {
  Measured,
  None,
  Frozen,      // None, and the parameter does not require a gradient.
  Unreadable,  // On a device, a tensor subclass, or not of a real floating type.
};

enum class ReadPoint : std::uint8_t {
  OptimizerEntry,  // After clipping.
  BackwardEnd,     // Before clipping.
  SkippedStep,     // When GradScaler found a non-finite value; before clipping.
  BeforeClipping,  // As a clipping function was called. Kept beside the step's reading, which it never
                   // replaces.
};

struct GradientRow {
  ParameterId parameter{};
  GradientState state{};
  Statistics statistics;  // Already divided by the loss scale.
  // The step's first backward pass added to a gradient that had been applied already and not cleared.
  bool carried_over = false;
  std::optional<Histogram> histogram;
  PlacementId placement{};
  // The statistics are of this rank's shard alone. The state is Unreadable until a reader has merged them.
  bool is_shard = false;
  bool operator==(const GradientRow&) const = default;
};

// Within a step, the last reading of a parameter stands.
struct GradientReading {
  std::int64_t time_ns = 0;
  ReadPoint point{};
  double loss_scale = 1;
  std::vector<GradientRow> rows;
  std::uint64_t turn = 0;  // With shards: the same in the readings of other ranks that complete this one.
  bool operator==(const GradientReading&) const = default;
};

// What a step's update did to a weight. Exact if `elements` is all of them, and otherwise of an even sample.
struct Update {
  std::uint64_t elements = 0;
  double change_sum_squares = 0;
  double before_sum_squares = 0;

  double ratio() const { return std::sqrt(change_sum_squares / before_sum_squares); }  // Of the two L2 norms.
  bool operator==(const Update&) const = default;
};

// A parameter's or buffer's values as the step used them, before its update. In some detailed steps, and in a
// step with a non-finite loss or gradient. It may arrive after later steps have.
struct WeightReading {
  std::int64_t time_ns = 0;
  ParameterId parameter{};
  Statistics statistics;
  std::optional<Histogram> histogram;
  std::optional<Update> update;
  bool operator==(const WeightReading&) const = default;
};

enum class ObservationKind : std::uint8_t;  // See observation_kind.h.

// Something that the capture saw and that no span or series holds. It may arrive after later steps have.
struct Observation {
  std::int64_t time_ns = 0;
  ObservationKind kind{};
  ParameterId parameter{};
  ModuleId module{};
  StringId name{};
  StringId source{};
  SpanRef span;
  std::uint64_t count = 0;
  std::uint64_t total = 0;
  double value = 0;
  std::string text;
  bool operator==(const Observation&) const = default;
};

// A device's caching allocator: at the end of each step, and when what it has reserved changes.
struct DeviceMemory {
  std::int64_t time_ns = 0;
  std::int32_t device = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t peak_allocated_bytes = 0;  // Since this device's previous record.
  std::uint64_t reserved_bytes = 0;
  bool operator==(const DeviceMemory&) const = default;
};

enum class ScalarKind : std::uint8_t {
  Loss,                // One for each backward(), unscaled. A step's loss is their sum.
  Logged,              // From log(name, value).
  LiveBytes,           // Held from the CPU allocator at the end of a step.
  PeakBytes,           // The most that was held since the previous PeakBytes.
  GradientPassNs,      // What one gradient reading cost the training thread.
  LossAfresh,          // A Loss that starts the sum again, since the earlier passes' gradients were cleared.
  NormBeforeClipping,  // What clip_grad_norm_() returned. Those of one step cover different parameters.
  CollectiveNs,  // For how long some collective was running on the host, since the previous CollectiveNs.
  // What recording has cost the training thread, as running totals over the steps after the opening ones.
  // They come together, about once a second.
  CostStepsNs,     // The time of those steps.
  CostOwnNs,       // Timed, inside the recorder: what a step costs without detail.
  CostDetailNs,    // Estimated: what detail added, in samples and after anomalies.
  CostAskedNs,     // Likewise where the user asked for it.
  SamplingPeriod,  // In steps.
};

struct Scalar {
  std::int64_t time_ns = 0;
  ScalarKind kind{};
  StringId name{};  // Logged only.
  double value = 0;
  bool operator==(const Scalar&) const = default;
};

// Sent at an optimizer's step when the value differs from the one last sent.
struct Hyperparameter {
  std::int64_t time_ns = 0;
  OptimizerId optimizer{};
  std::uint32_t group = 0;
  StringId name{};
  std::string json;  // 0.001, [0.9, 0.999], true, null or a string.
  bool operator==(const Hyperparameter&) const = default;
};

enum class BindingRole : std::uint8_t { Value, Gradient, OptimizerState };

struct BindingKey {
  ParameterId parameter{};
  BindingRole role{};
  OptimizerId optimizer{};
  StringId name{};
  auto operator<=>(const BindingKey&) const = default;
};

// Which tensor a parameter, buffer, gradient or optimizer state is. Sent in detailed steps when it changes.
struct Binding {
  std::int64_t time_ns = 0;
  ParameterId parameter{};
  BindingRole role{};
  OptimizerId optimizer{};  // OptimizerState only, as is `name`.
  StringId name{};
  SpecId spec{};  // None when the tensor is None.
  TensorId tensor{};
  StorageId storage{};
  std::int64_t offset = 0;  // These three as in TensorUse.
  AllocationId allocation{};
  std::uint64_t storage_bytes = 0;
  bool operator==(const Binding&) const = default;
};

// Records lost to full buffers during an interval.
struct Drop {
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t spans = 0;
  std::uint64_t other_records = 0;
  bool operator==(const Drop&) const = default;
};

// What has been open for this long is announced before it ends, so that a hang shows.
inline constexpr std::int64_t kLongOpenNs = 100'000'000;
inline constexpr std::size_t kMostOpenSpans = 4096;

struct Summary {
  std::int64_t until_ns = 0;  // The process was alive at this time.
  bool ended = false;         // The last frame of a recording that stopped in good order.
  // How many frames of the other kinds precede this one, so that a reader knows what it lacks.
  std::uint64_t definition_frames = 0;
  std::uint64_t detail_frames = 0;
  std::vector<Mark> marks;
  std::vector<GradientReading> gradients;
  std::vector<Scalar> scalars;
  std::vector<Hyperparameter> hyperparameters;
  std::vector<Binding> bindings;
  std::vector<Drop> drops;
  std::vector<WeightReading> weights;
  std::vector<Observation> observations;
  std::vector<DeviceMemory> device_memory;
  // Values come back from a device a step or more after their time. In order among themselves.
  std::vector<GradientReading> late_gradients;
  std::vector<Scalar> late_scalars;
  std::vector<Collective> collectives;  // By their end.
  // Those that are long open, each as far as it has come, with its inputs. They replace the previous frame's.
  Detail open_spans;
  bool interrupted = false;  // With `ended`: by Ctrl-C.
  bool operator==(const Summary&) const = default;
};

}  // namespace stepscope
