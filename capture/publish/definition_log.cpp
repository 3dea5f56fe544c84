#include "capture/publish/definition_log.h"

#include <algorithm>
#include <utility>

#include "model/format/error.h"
#include "model/format/retention_codec.h"

namespace stepscope {
namespace {

// Both stay sorted by ID, and of two with the same ID the later stands.
template <typename Definition>
void merge(std::vector<Definition>& later, std::vector<Definition>& all) {
  for (Definition& definition : later) {
    const auto place = std::ranges::lower_bound(all, definition.id, {}, &Definition::id);
    if (place != all.end() && place->id == definition.id) {
      *place = std::move(definition);
    } else {
      all.insert(place, std::move(definition));
    }
  }
}

void merge(Definitions later, Definitions& all) {
  // So that a new list cannot be forgotten here.
  auto& [process, strings, specs, threads, modules, parameters, optimizers, groups, placements] = later;
  if (process) all.process = std::move(process);
  merge(strings, all.strings);
  merge(specs, all.specs);
  merge(threads, all.threads);
  merge(modules, all.modules);
  merge(parameters, all.parameters);
  merge(optimizers, all.optimizers);
  merge(groups, all.groups);
  merge(placements, all.placements);
}

}  // namespace

void DefinitionLog::add(FramePtr frame) {
  if (is_restatement(frame->header)) {
    frames_.clear();
    bytes_ = 0;
    restated_bytes_ = frame->bytes.size();
  }
  bytes_ += frame->bytes.size();
  frames_.push_back(std::move(frame));
}

const FramePtr& DefinitionLog::first_from(std::uint64_t sequence) const {
  return *std::ranges::lower_bound(frames_, sequence, {},
                                   [](const FramePtr& frame) { return frame->header.sequence; });
}

std::vector<Frame> DefinitionLog::restate_if_due(StreamEncoder& encoder, std::uint64_t least_growth_bytes) {
  if (frames_.size() < 2 || bytes_ < (2 * restated_bytes_) + least_growth_bytes) return {};
  restated_bytes_ = bytes_;  // So that a failure is not repeated at once.
  Definitions all;
  Decompressor decompressor;
  for (const FramePtr& frame : frames_) {
    const auto payload = decompressor.payload(frame->view());
    auto definitions = payload ? decode_definitions(*payload) : std::nullopt;
    if (!definitions) throw Error("the capture's definitions cannot be compacted; please report this");
    merge(std::move(*definitions), all);
  }
  std::vector<Frame> frames = encoder.encode(all);
  if (frames.size() > 1) return frames;  // Too large for one, so they only repeat the others.
  FrameHeader header = frames.front().header;
  header.version = kRetentionVersion;
  header.definition_frames = 0;
  return {seal_frame(header, std::string_view(frames.front().bytes).substr(kHeaderBytes))};
}

}  // namespace stepscope
