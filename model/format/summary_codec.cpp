#include <summary_generated.h>

#include <algorithm>

#include "model/format/flat_tables.h"
#include "model/format/known_values.h"
#include "model/format/payloads.h"

namespace stepscope {
namespace {

auto write_mark(FlatBuilder& out, const Mark& mark) {
  return flat::CreateMark(out, mark.time_ns, raw(mark.kind), mark.subject);
}

std::optional<Mark> read_mark(FlatReader& /*in*/, const flat::Mark& mark) {
  const MarkKind kind{mark.kind()};
  if (!is_known(kind)) return std::nullopt;
  return Mark{mark.time_ns(), kind, mark.subject()};
}

flatbuffers::Offset<flat::Histogram> write_histogram(FlatBuilder& out,
                                                     const std::optional<Histogram>& histogram) {
  if (!histogram) return 0;
  return flat::CreateHistogram(out, histogram->first_exponent, histogram->unit,
                               out.CreateVector(histogram->counts));
}

std::optional<Histogram> read_histogram(FlatReader& in, const flat::Histogram* histogram) {
  if (histogram == nullptr) return std::nullopt;
  return Histogram{histogram->first_exponent(), histogram->unit(),
                   in.numbers<std::uint64_t>(histogram->counts())};
}

auto write_row(FlatBuilder& out, const GradientRow& row) {
  const Statistics& values = row.statistics;
  return flat::CreateGradientRow(out, raw(row.parameter), raw(row.state), values.count, values.nans,
                                 values.infinities, values.sum_squares, values.full, values.zeros, values.sum,
                                 values.minimum, values.maximum, row.carried_over,
                                 write_histogram(out, row.histogram), raw(row.placement), row.is_shard);
}

std::optional<GradientRow> read_row(FlatReader& in, const flat::GradientRow& row) {
  const GradientState state{row.state()};
  if (!is_known(state)) return std::nullopt;
  return GradientRow{ParameterId{row.parameter()},
                     state,
                     {.count = row.count(),
                      .nans = row.nans(),
                      .infinities = row.infinities(),
                      .sum_squares = row.sum_squares(),
                      .full = row.full(),
                      .zeros = row.zeros(),
                      .sum = row.sum(),
                      .minimum = row.minimum(),
                      .maximum = row.maximum()},
                     row.carried_over(),
                     read_histogram(in, row.histogram()),
                     PlacementId{row.placement()},
                     row.is_shard()};
}

auto write_reading(FlatBuilder& out, const GradientReading& reading) {
  return flat::CreateGradientReading(out, reading.time_ns, raw(reading.point), reading.loss_scale,
                                     write_list(out, reading.rows, write_row), reading.turn);
}

std::optional<GradientReading> read_reading(FlatReader& in, const flat::GradientReading& reading) {
  const ReadPoint point{reading.point()};
  if (!is_known(point)) return std::nullopt;
  return GradientReading{reading.time_ns(), point, reading.loss_scale(),
                         in.list<GradientRow>(reading.rows(), read_row), reading.turn()};
}

auto write_scalar(FlatBuilder& out, const Scalar& scalar) {
  return flat::CreateScalar(out, scalar.time_ns, raw(scalar.kind), raw(scalar.name), scalar.value);
}

std::optional<Scalar> read_scalar(FlatReader& /*in*/, const flat::Scalar& scalar) {
  const ScalarKind kind{scalar.kind()};
  if (!is_known(kind)) return std::nullopt;
  return Scalar{scalar.time_ns(), kind, StringId{scalar.name()}, scalar.value()};
}

auto write_hyperparameter(FlatBuilder& out, const Hyperparameter& value) {
  return flat::CreateHyperparameter(out, value.time_ns, raw(value.optimizer), value.group, raw(value.name),
                                    write_text(out, value.json));
}

Hyperparameter read_hyperparameter(FlatReader& in, const flat::Hyperparameter& value) {
  return {value.time_ns(), OptimizerId{value.optimizer()}, value.group(), StringId{value.name()},
          in.text(value.json())};
}

auto write_binding(FlatBuilder& out, const Binding& binding) {
  return flat::CreateBinding(out, binding.time_ns, raw(binding.parameter), raw(binding.role),
                             raw(binding.optimizer), raw(binding.name), raw(binding.spec),
                             raw(binding.tensor), raw(binding.storage), binding.offset,
                             raw(binding.allocation), binding.storage_bytes);
}

std::optional<Binding> read_binding(FlatReader& /*in*/, const flat::Binding& binding) {
  const BindingRole role{binding.role()};
  if (!is_known(role)) return std::nullopt;
  return Binding{.time_ns = binding.time_ns(),
                 .parameter = ParameterId{binding.parameter()},
                 .role = role,
                 .optimizer = OptimizerId{binding.optimizer()},
                 .name = StringId{binding.name()},
                 .spec = SpecId{binding.spec()},
                 .tensor = TensorId{binding.tensor()},
                 .storage = StorageId{binding.storage()},
                 .offset = binding.offset(),
                 .allocation = AllocationId{binding.allocation()},
                 .storage_bytes = binding.storage_bytes()};
}

auto write_drop(FlatBuilder& out, const Drop& drop) {
  return flat::CreateDrop(out, drop.begin_ns, drop.end_ns, drop.spans, drop.other_records);
}

Drop read_drop(FlatReader& /*in*/, const flat::Drop& drop) {
  return {drop.begin_ns(), drop.end_ns(), drop.spans(), drop.other_records()};
}

auto write_weight(FlatBuilder& out, const WeightReading& weight) {
  const GradientRow values{
      .parameter = weight.parameter, .statistics = weight.statistics, .histogram = weight.histogram};
  const std::optional<Update>& update = weight.update;
  return flat::CreateWeightReading(
      out, weight.time_ns, write_row(out, values),
      update
          ? flat::CreateUpdate(out, update->elements, update->change_sum_squares, update->before_sum_squares)
          : 0);
}

std::optional<WeightReading> read_weight(FlatReader& in, const flat::WeightReading& stored) {
  std::optional<GradientRow> values = stored.values() ? read_row(in, *stored.values()) : std::nullopt;
  if (!values) return std::nullopt;
  WeightReading weight{stored.time_ns(), values->parameter, values->statistics, std::move(values->histogram)};
  if (const flat::Update* update = stored.update()) {
    weight.update = {update->elements(), update->change_sum_squares(), update->before_sum_squares()};
  }
  return weight;
}

auto write_observation(FlatBuilder& out, const Observation& seen) {
  return flat::CreateObservation(out, seen.time_ns, raw(seen.kind), raw(seen.parameter), raw(seen.module),
                                 raw(seen.name), raw(seen.source), raw(seen.span.id), raw(seen.span.thread),
                                 seen.span.begin_ns, seen.count, seen.total, seen.value,
                                 write_text(out, seen.text));
}

// Kinds from a later version are kept: whoever reads observations asks for the kinds that it knows.
Observation read_observation(FlatReader& in, const flat::Observation& seen) {
  return {.time_ns = seen.time_ns(),
          .kind = ObservationKind{seen.kind()},
          .parameter = ParameterId{seen.parameter()},
          .module = ModuleId{seen.owner()},
          .name = StringId{seen.name()},
          .source = StringId{seen.source()},
          .span = {SpanId{seen.span()}, ThreadId{seen.span_thread()}, seen.span_begin_ns()},
          .count = seen.count(),
          .total = seen.total(),
          .value = seen.value(),
          .text = in.text(seen.text())};
}

auto write_device_memory(FlatBuilder& out, const DeviceMemory& memory) {
  return flat::CreateDeviceMemory(out, memory.time_ns, memory.device, memory.allocated_bytes,
                                  memory.peak_allocated_bytes, memory.reserved_bytes);
}

DeviceMemory read_device_memory(FlatReader& /*in*/, const flat::DeviceMemory& memory) {
  return {memory.time_ns(), memory.device(), memory.allocated_bytes(), memory.peak_allocated_bytes(),
          memory.reserved_bytes()};
}

auto write_collective(FlatBuilder& out, const Collective& call) {
  return flat::CreateCollective(out, call.begin_ns, call.end_ns - call.begin_ns, call.number, call.sequence,
                                call.input_bytes, call.output_bytes, raw(call.group), raw(call.thread),
                                call.peer, raw(call.kind), raw(call.state));
}

std::optional<Collective> read_collective(FlatReader& /*in*/, const flat::Collective& call) {
  const CollectiveKind kind{call.kind()};
  const CollectiveState state{call.state()};
  std::int64_t end_ns = 0;
  if (!is_known(state) || __builtin_add_overflow(call.begin_ns(), call.duration_ns(), &end_ns))
    return std::nullopt;
  return Collective{.begin_ns = call.begin_ns(),
                    .end_ns = end_ns,
                    .number = call.number(),
                    .sequence = call.sequence(),
                    .input_bytes = call.input_bytes(),
                    .output_bytes = call.output_bytes(),
                    .group = GroupId{call.group()},
                    .thread = ThreadId{call.thread()},
                    .peer = call.peer(),
                    .kind = is_known(kind) ? kind : CollectiveKind::Other,
                    .state = state};
}

flatbuffers::Offset<flatbuffers::Vector<std::uint8_t>> write_open_spans(FlatBuilder& out, const Detail& open,
                                                                        std::string& buffer) {
  if (open == Detail{}) return 0;
  const std::string_view payload = encode_payload(open, buffer);
  return out.CreateVector(reinterpret_cast<const std::uint8_t*>(payload.data()), payload.size());
}

std::optional<Detail> read_open_spans(const flatbuffers::Vector<std::uint8_t>* payload) {
  if (payload == nullptr) return Detail{};
  return decode_detail({reinterpret_cast<const char*>(payload->data()), payload->size()});
}

template <typename Record>
bool has_valid_times(const std::vector<Record>& records, std::int64_t Record::* time = &Record::time_ns) {
  return std::ranges::all_of(records, is_valid_time, time);
}

}  // namespace

bool is_consistent(const Summary& summary) {
  return is_valid_time(summary.until_ns) && has_valid_times(summary.marks) &&
         has_valid_times(summary.gradients) && has_valid_times(summary.scalars) &&
         has_valid_times(summary.hyperparameters) && has_valid_times(summary.bindings) &&
         has_valid_times(summary.drops, &Drop::begin_ns) && has_valid_times(summary.drops, &Drop::end_ns) &&
         has_valid_times(summary.weights) && has_valid_times(summary.observations) &&
         has_valid_times(summary.device_memory) && has_valid_times(summary.late_gradients) &&
         has_valid_times(summary.late_scalars) &&
         has_valid_times(summary.collectives, &Collective::begin_ns) &&
         has_valid_times(summary.collectives, &Collective::end_ns) && is_consistent(summary.open_spans);
}

std::string_view encode_payload(const Summary& summary, std::string& buffer) {
  FlatBuilder out;
  const auto root = flat::CreateSummary(
      out, summary.until_ns, summary.ended, summary.definition_frames, summary.detail_frames,
      write_list(out, summary.marks, write_mark), write_list(out, summary.gradients, write_reading),
      write_list(out, summary.scalars, write_scalar),
      write_list(out, summary.hyperparameters, write_hyperparameter),
      write_list(out, summary.bindings, write_binding), write_list(out, summary.drops, write_drop),
      write_list(out, summary.weights, write_weight),
      write_list(out, summary.observations, write_observation),
      write_list(out, summary.device_memory, write_device_memory),
      write_list(out, summary.late_gradients, write_reading),
      write_list(out, summary.late_scalars, write_scalar),
      write_list(out, summary.collectives, write_collective),
      write_open_spans(out, summary.open_spans, buffer), summary.interrupted);
  return buffer.assign(finish_payload(out, root));
}

std::optional<Summary> decode_summary(std::string_view payload) {
  FlatReader in(payload);
  const auto* root = in.root<flat::Summary>();
  std::optional<Detail> open_spans = root ? read_open_spans(root->open_spans()) : std::nullopt;
  if (!open_spans) return std::nullopt;
  Summary summary{.until_ns = root->until_ns(),
                  .ended = root->ended(),
                  .definition_frames = root->definition_frames(),
                  .detail_frames = root->detail_frames(),
                  .marks = in.list<Mark>(root->marks(), read_mark),
                  .gradients = in.list<GradientReading>(root->gradients(), read_reading),
                  .scalars = in.list<Scalar>(root->scalars(), read_scalar),
                  .hyperparameters = in.list<Hyperparameter>(root->hyperparameters(), read_hyperparameter),
                  .bindings = in.list<Binding>(root->bindings(), read_binding),
                  .drops = in.list<Drop>(root->drops(), read_drop),
                  .weights = in.list<WeightReading>(root->weights(), read_weight),
                  .observations = in.list<Observation>(root->observations(), read_observation),
                  .device_memory = in.list<DeviceMemory>(root->device_memory(), read_device_memory),
                  .late_gradients = in.list<GradientReading>(root->late_gradients(), read_reading),
                  .late_scalars = in.list<Scalar>(root->late_scalars(), read_scalar),
                  .collectives = in.list<Collective>(root->collectives(), read_collective),
                  .open_spans = std::move(*open_spans),
                  .interrupted = root->interrupted()};
  if (in.overspent() || !is_consistent(summary)) return std::nullopt;
  return summary;
}

}  // namespace stepscope
