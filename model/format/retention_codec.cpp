#include "model/format/retention_codec.h"

#include <retention_generated.h>

#include <algorithm>
#include <array>
#include <set>

#include "model/format/error.h"
#include "model/format/flat_tables.h"

namespace stepscope {
namespace {

using PhaseTimes = decltype(Digest::phase_ns);

// Gives the address that a generated Create function wants, for the length of the call. Null if empty.
class StoredValue {
 public:
  explicit StoredValue(const ValueDigest& value)
      : is_empty_(value.empty()),
        stored_(value.count, value.sum, value.minimum, value.maximum, value.minimum_step, value.maximum_step,
                value.non_finite, value.first_non_finite_step) {}
  const flat::ValueDigest* get() const { return is_empty_ ? nullptr : &stored_; }

 private:
  bool is_empty_;
  flat::ValueDigest stored_;
};

ValueDigest read_value(const flat::ValueDigest* value) {
  if (value == nullptr) return {};
  return {value->count(),        value->sum(),          value->minimum(),    value->maximum(),
          value->minimum_step(), value->maximum_step(), value->non_finite(), value->first_non_finite_step()};
}

auto write_gradient(FlatBuilder& out, const GradientDigest& gradient) {
  return flat::CreateGradientDigest(out, raw(gradient.parameter), gradient.flags, gradient.elements,
                                    StoredValue(gradient.norm).get());
}

GradientDigest read_gradient(FlatReader& /*in*/, const flat::GradientDigest& gradient) {
  return {ParameterId{gradient.parameter()}, gradient.flags(), gradient.elements(),
          read_value(gradient.norm())};
}

auto write_logged(FlatBuilder& out, const LoggedDigest& logged) {
  return flat::CreateLoggedDigest(out, raw(logged.name), StoredValue(logged.value).get());
}

LoggedDigest read_logged(FlatReader& /*in*/, const flat::LoggedDigest& logged) {
  return {StringId{logged.name()}, read_value(logged.value())};
}

auto write_device(FlatBuilder& out, const DeviceDigest& device) {
  return flat::CreateDeviceDigest(out, device.device, StoredValue(device.allocated_bytes).get(),
                                  StoredValue(device.peak_allocated_bytes).get(),
                                  StoredValue(device.reserved_bytes).get());
}

DeviceDigest read_device(FlatReader& /*in*/, const flat::DeviceDigest& device) {
  return {device.device(), read_value(device.allocated_bytes()), read_value(device.peak_allocated_bytes()),
          read_value(device.reserved_bytes())};
}

PhaseTimes read_phases(FlatReader& in, const flatbuffers::Vector<std::int64_t>* stored) {
  const auto values = in.numbers<std::int64_t>(stored);
  PhaseTimes times{};
  std::copy_n(values.begin(), std::min(values.size(), times.size()), times.begin());
  return times;
}

auto write_digest(FlatBuilder& out, const Digest& digest) {
  return flat::CreateDigest(
      out, digest.first_step, digest.end_step, digest.begin_ns, digest.end_ns, digest.skipped_steps,
      digest.detailed_steps, out.CreateVector(digest.phase_ns.data(), digest.phase_ns.size()),
      out.CreateVector(digest.slowest_phase_ns.data(), digest.slowest_phase_ns.size()),
      digest.gradient_pass_ns, digest.collective_ns, StoredValue(digest.duration_ns).get(),
      StoredValue(digest.loss).get(), StoredValue(digest.gradient_norm).get(),
      StoredValue(digest.norm_before_clipping).get(), StoredValue(digest.live_bytes).get(),
      StoredValue(digest.peak_bytes).get(), write_list(out, digest.gradients, write_gradient),
      write_list(out, digest.logged, write_logged), write_list(out, digest.devices, write_device));
}

Digest read_digest(FlatReader& in, const flat::Digest& digest) {
  return {.first_step = digest.first_step(),
          .end_step = digest.end_step(),
          .begin_ns = digest.begin_ns(),
          .end_ns = digest.end_ns(),
          .skipped_steps = digest.skipped_steps(),
          .detailed_steps = digest.detailed_steps(),
          .phase_ns = read_phases(in, digest.phase_ns()),
          .slowest_phase_ns = read_phases(in, digest.slowest_phase_ns()),
          .gradient_pass_ns = digest.gradient_pass_ns(),
          .collective_ns = digest.collective_ns(),
          .duration_ns = read_value(digest.duration_ns()),
          .loss = read_value(digest.loss()),
          .gradient_norm = read_value(digest.gradient_norm()),
          .norm_before_clipping = read_value(digest.norm_before_clipping()),
          .live_bytes = read_value(digest.live_bytes()),
          .peak_bytes = read_value(digest.peak_bytes()),
          .gradients = in.list<GradientDigest>(digest.gradients(), read_gradient),
          .logged = in.list<LoggedDigest>(digest.logged(), read_logged),
          .devices = in.list<DeviceDigest>(digest.devices(), read_device)};
}

auto write_optimizers(FlatBuilder& out, const std::set<OptimizerId>& optimizers) {
  std::vector<std::uint32_t> numbers;
  numbers.reserve(optimizers.size());
  for (const OptimizerId optimizer : optimizers) numbers.push_back(raw(optimizer));
  return out.CreateVector(numbers);
}

std::set<OptimizerId> read_optimizers(FlatReader& in, const flatbuffers::Vector<std::uint32_t>* stored) {
  const auto optimizers = in.numbers<OptimizerId>(stored);
  return {optimizers.begin(), optimizers.end()};
}

auto write_rule(FlatBuilder& out, const StepRuleState& rule) {
  return flat::CreateStepRuleState(
      out, write_optimizers(out, rule.in_use), write_optimizers(out, rule.stepped), raw(rule.running),
      rule.last_optimizer_end_ns, rule.last_backward_end_ns, rule.written_ns, rule.cleared, rule.in_backward,
      rule.stepped_from_hook, rule.optimizer_seen, rule.ends_before_optimizer_seen, rule.user_marks_steps,
      rule.paused);
}

StepRuleState read_rule(FlatReader& in, const flat::StepRuleState& rule) {
  return {.in_use = read_optimizers(in, rule.in_use()),
          .stepped = read_optimizers(in, rule.stepped()),
          .running = OptimizerId{rule.running()},
          .last_optimizer_end_ns = rule.last_optimizer_end_ns(),
          .last_backward_end_ns = rule.last_backward_end_ns(),
          .written_ns = rule.written_ns(),
          .cleared = rule.cleared(),
          .in_backward = rule.in_backward(),
          .stepped_from_hook = rule.stepped_from_hook(),
          .optimizer_seen = rule.optimizer_seen(),
          .ends_before_optimizer_seen = rule.ends_before_optimizer_seen(),
          .user_marks_steps = rule.user_marks_steps(),
          .paused = rule.paused()};
}

bool has_valid_times(const StepRuleState& rule) {
  return is_valid_time(rule.last_optimizer_end_ns) && is_valid_time(rule.last_backward_end_ns.value_or(0)) &&
         is_valid_time(rule.written_ns.value_or(0));
}

bool is_valid_range(TimeRange time) {
  return is_valid_time(time.begin_ns) && is_valid_time(time.end_ns) && time.begin_ns <= time.end_ns;
}

auto write_period(FlatBuilder& out, const TimeRange& time) {
  return flat::CreatePeriod(out, time.begin_ns, time.end_ns);
}

TimeRange read_period(FlatReader& /*in*/, const flat::Period& time) {
  return {time.begin_ns(), time.end_ns()};
}

auto write_stretch(FlatBuilder& out, const EvictedStretch& stretch) {
  return flat::CreateEvictedStretch(out, stretch.first_frame, stretch.end_frame, stretch.time.begin_ns,
                                    stretch.time.end_ns);
}

EvictedStretch read_stretch(FlatReader& /*in*/, const flat::EvictedStretch& stretch) {
  return {stretch.first_frame(), stretch.end_frame(), {stretch.begin_ns(), stretch.end_ns()}};
}

auto write_records(FlatBuilder& out, const Summary& records) {
  std::string buffer;
  const std::string_view payload = encode_payload(records, buffer);
  return out.CreateVector(reinterpret_cast<const std::uint8_t*>(payload.data()), payload.size());
}

}  // namespace

Frame history_frame(StreamId stream, std::uint64_t summary_frames, const Checkpoint& checkpoint) {
  const CompactedHistory& history = checkpoint.history;
  FlatBuilder out;
  const std::string_view payload = finish_payload(
      out,
      flat::CreateHistory(out, write_list(out, history.digests, write_digest),
                          write_records(out, history.records), out.CreateVector(history.hyperparameter_steps),
                          write_rule(out, history.rule), history.forgotten_records,
                          write_list(out, checkpoint.kept_times, write_period), checkpoint.lost_frames));
  if (payload.size() > kMaxPayloadBytes || !is_consistent(history.records))
    throw Error("the capture's old steps cannot be compacted; please report this");
  return Compressor().frame({.kind = FrameKind::History,
                             .version = kRetentionVersion,
                             .stream = stream,
                             .sequence = summary_frames - 1,
                             .begin_ns = history.records.until_ns,
                             .end_ns = history.records.until_ns,
                             .definition_frames = history.records.definition_frames},
                            payload);
}

Frame evicted_frame(StreamId stream, const std::vector<EvictedStretch>& stretches) {
  FlatBuilder out;
  return plain_frame(
      {.kind = FrameKind::Evicted,
       .version = kRetentionVersion,
       .stream = stream,
       .sequence = evicted_detail(stretches).frames.size()},
      finish_payload(out, flat::CreateEvicted(out, write_list(out, stretches, write_stretch))));
}

std::optional<Checkpoint> decode_checkpoint(std::string_view payload) {
  FlatReader in(payload);
  const auto* root = in.root<flat::History>();
  if (!root || !root->rule()) return std::nullopt;
  const auto aligned = in.numbers<char>(root->records());
  std::optional<Summary> records = decode_summary({aligned.data(), aligned.size()});
  if (!records) return std::nullopt;
  Checkpoint checkpoint{
      .history = {.digests = in.list<Digest>(root->digests(), read_digest),
                  .records = std::move(*records),
                  .hyperparameter_steps = in.numbers<std::int64_t>(root->hyperparameter_steps()),
                  .rule = read_rule(in, *root->rule()),
                  .forgotten_records = root->forgotten_records()},
      .kept_times = in.list<TimeRange>(root->kept_times(), read_period),
      .lost_frames = root->lost_frames()};
  if (in.overspent() || !has_valid_times(checkpoint.history.rule)) return std::nullopt;
  return checkpoint;
}

std::optional<std::vector<TimeRange>> decode_kept_times(std::string_view payload) {
  FlatReader in(payload);
  const auto* root = in.root<flat::History>();
  if (!root) return std::nullopt;
  return in.list<TimeRange>(root->kept_times(), read_period);
}

std::optional<std::vector<EvictedStretch>> decode_evicted(std::string_view payload) {
  FlatReader in(payload);
  const auto* root = in.root<flat::Evicted>();
  if (!root) return std::nullopt;
  auto stretches = in.list<EvictedStretch>(root->stretches(), read_stretch);
  std::uint64_t passed = 0;
  for (const EvictedStretch& stretch : stretches) {
    if (stretch.first_frame < passed || stretch.end_frame <= stretch.first_frame ||
        !is_valid_range(stretch.time))
      return std::nullopt;
    passed = stretch.end_frame;
  }
  if (in.overspent()) return std::nullopt;
  return stretches;
}

std::vector<EvictedStretch> stretches_of(const FrameView& evicted) {
  Decompressor decompressor;
  const auto payload = decompressor.payload(evicted);
  return (payload ? decode_evicted(*payload) : std::nullopt).value_or(std::vector<EvictedStretch>{});
}

EvictedDetail evicted_detail(const std::vector<EvictedStretch>& stretches) {
  EvictedDetail evicted;
  for (const EvictedStretch& stretch : stretches) {
    evicted.frames.insert(stretch.first_frame, stretch.end_frame);
    evicted.times.push_back(stretch.time);
  }
  std::ranges::sort(evicted.times, {}, &TimeRange::begin_ns);
  return evicted;
}

}  // namespace stepscope
