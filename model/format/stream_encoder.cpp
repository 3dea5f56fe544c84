#include "model/format/stream_encoder.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>

#include "model/format/error.h"

namespace stepscope {
namespace {

// The lists that may be cut anywhere, in an order in which each refers only to earlier ones.
auto lists_of(const Definitions& /*batch*/) {
  return std::tuple(&Definitions::strings, &Definitions::specs, &Definitions::threads, &Definitions::modules,
                    &Definitions::parameters, &Definitions::optimizers, &Definitions::groups,
                    &Definitions::placements);
}

auto lists_of(const Summary& /*batch*/) {
  return std::tuple(&Summary::marks, &Summary::gradients, &Summary::scalars, &Summary::hyperparameters,
                    &Summary::bindings, &Summary::drops, &Summary::weights, &Summary::observations,
                    &Summary::device_memory, &Summary::late_gradients, &Summary::late_scalars,
                    &Summary::collectives);
}

auto lists_of(const Detail& /*batch*/) { return std::tuple(&Detail::spans, &Detail::allocations); }

template <typename Batch>
void for_each_list(const Batch& batch, auto visit) {
  std::apply([&](auto... lists) { (visit(lists), ...); }, lists_of(batch));
}

void divide_remainder(Definitions& /*first*/, Definitions& second) { second.process.reset(); }

void divide_remainder(Summary& first, Summary& /*second*/) { first.ended = false; }

void divide_remainder(Detail& first, Detail& second) {
  std::size_t tensors = 0;
  for (const Span& span : first.spans) tensors += std::size_t{span.input_count} + span.output_count;
  first.tensors.resize(tensors);
  second.tensors.erase(second.tensors.begin(), second.tensors.begin() + tensors);
  first.launches.resize(count_launches(first.spans));
  second.launches.erase(second.launches.begin(), second.launches.begin() + std::ssize(first.launches));
}

template <typename Batch>
std::array<Batch, 2> halves(const Batch& batch) {
  std::size_t records = 0;
  for_each_list(batch, [&](auto list) { records += (batch.*list).size(); });
  if (records < 2) throw Error("a record is too large for a frame and was left out of the capture");

  std::array<Batch, 2> parts{batch, batch};
  std::size_t wanted = records / 2;
  for_each_list(batch, [&](auto list) {
    auto& first = parts[0].*list;
    auto& second = parts[1].*list;
    first.resize(std::min(wanted, first.size()));
    second.erase(second.begin(), second.begin() + first.size());
    wanted -= first.size();
  });
  divide_remainder(parts[0], parts[1]);
  return parts;
}

bool has_too_many_records(const auto& /*batch*/) { return false; }

bool has_too_many_records(const Detail& detail) {
  return std::max({detail.spans.size(), detail.tensors.size(), detail.allocations.size()}) >
         kMaxDetailRecords;
}

constexpr std::uint8_t kDetailVersion = 2;  // A reader of version 1 would find no tensor IDs.

struct TimeBounds {
  std::int64_t begin_ns = std::numeric_limits<std::int64_t>::max();
  std::int64_t end_ns = std::numeric_limits<std::int64_t>::min();

  void include(std::int64_t time_ns) {
    begin_ns = std::min(begin_ns, time_ns);
    end_ns = std::max(end_ns, time_ns);
  }
};

template <typename Batch>
TimeBounds time_bounds(const Batch& batch) {
  TimeBounds bounds;
  if constexpr (requires { batch.until_ns; }) bounds.include(batch.until_ns);
  for_each_list(batch, [&](auto list) {
    for ([[maybe_unused]] const auto& record : batch.*list) {
      if constexpr (requires { record.time_ns; }) {
        bounds.include(record.time_ns);
      } else if constexpr (requires { record.begin_ns; }) {
        bounds.include(record.begin_ns);
        bounds.include(record.end_ns);
      }
    }
  });
  return bounds.begin_ns <= bounds.end_ns ? bounds : TimeBounds{0, 0};
}

}  // namespace

std::vector<Frame> StreamEncoder::encode(const Definitions& definitions) {
  return encode_batch(definitions, FrameKind::Definitions, definition_frames_);
}

std::vector<Frame> StreamEncoder::encode(Summary summary) {
  summary.definition_frames = definition_frames_;
  summary.detail_frames = detail_frames_;
  return encode_batch(summary, FrameKind::Summary, summary_frames_);
}

std::vector<Frame> StreamEncoder::encode(const Detail& detail) {
  return encode_batch(detail, FrameKind::Detail, detail_frames_);
}

template <typename Batch>
std::vector<Frame> StreamEncoder::encode_batch(const Batch& batch, FrameKind kind,
                                               std::uint64_t& frame_count) {
  if (!is_consistent(batch)) {
    throw Error("records with impossible times or counts were left out of the capture; please report this");
  }
  FrameHeader header{
      .kind = kind, .stream = stream_, .sequence = frame_count, .definition_frames = definition_frames_};
  if (kind == FrameKind::Detail) header.version = kDetailVersion;
  std::vector<Frame> frames;
  append_frames(batch, header, frames);
  frame_count += frames.size();
  return frames;
}

template <typename Batch>
void StreamEncoder::append_frames(const Batch& batch, FrameHeader& header, std::vector<Frame>& frames) {
  if (!has_too_many_records(batch)) {
    const std::string_view payload = encode_payload(batch, buffer_);
    if (payload.size() <= max_payload_bytes_) {
      const TimeBounds bounds = time_bounds(batch);
      header.begin_ns = bounds.begin_ns;
      header.end_ns = bounds.end_ns;
      frames.push_back(compressor_.frame(header, payload));
      ++header.sequence;
      return;
    }
  }
  for (const Batch& half : halves(batch)) append_frames(half, header, frames);
}

}  // namespace stepscope
