#include "capture/publish/tensor_log.h"

#include <fcntl.h>

#include <algorithm>
#include <limits>

#include "model/format/error.h"

namespace stepscope {
namespace {

// So that a budget also bounds the number of frames, and with it the index.
constexpr std::uint64_t kLeastFrameChargeBytes = std::uint64_t{2} << 10;
constexpr std::uint64_t kSegmentsInBudget = 8;

// The first anomaly is the cause of the later ones, and the first overviews are what later ones are held
// against.
bool keeps_first_segment(CopyReason reason) {
  return reason == CopyReason::Anomaly || reason == CopyReason::Overview;
}

std::uint64_t first_key_from(const auto& map, std::uint64_t from) {
  const auto found = map.lower_bound(from);
  return found == map.end() ? std::numeric_limits<std::uint64_t>::max() : found->first;
}

}  // namespace

TensorLog::TensorLog(const std::string& folder, StreamId stream, Budgets budget_bytes,
                     std::size_t recent_bytes)
    : budget_bytes_(budget_bytes), recent_bytes_(recent_bytes) {
  while (drawers_.size() < kCopyReasonCount)
    drawers_.push_back({{folder, stream, FrameKind::Tensor, std::numeric_limits<std::size_t>::max()}});
}

bool TensorLog::append(const TensorFrame& tensors, const DefinitionLog& definitions,
                       std::uint64_t allowed_bytes) {
  const Frame& frame = *tensors.frame;
  count_ = frame.header.sequence + 1;
  Drawer& drawer = drawers_[raw(tensors.reason)];
  const std::uint64_t budget_bytes = std::min(budget_bytes_(tensors.reason), allowed_bytes);
  const std::vector<std::uint64_t>& segments = drawer.writer.segments();

  const bool replaces = tensors.placement == TensorPlacement::Replaces;
  if (replaces || (tensors.placement == TensorPlacement::Begins &&
                   drawer.open_bytes >= budget_bytes / kSegmentsInBudget)) {
    drawer.writer.close();
    drawer.open_bytes = 0;
  }
  Location location{.reason = tensors.reason,
                    .frame_bytes = frame.bytes.size(),
                    .charge_bytes = std::max<std::uint64_t>(frame.header.raw_bytes, kLeastFrameChargeBytes)};
  // An open segment cannot be removed, so a copy larger than its part would break the limit.
  if (drawer.open_bytes + location.charge_bytes > allowed_bytes) {
    keep_unwritten(tensors.frame);
    return true;
  }
  try {
    location.place = drawer.writer.append(frame, definitions);
  } catch (const Error&) {
    keep_unwritten(tensors.frame);
    throw;
  }
  written_[frame.header.sequence] = location;
  kept_bytes_ += location.frame_bytes;
  drawer.charged_bytes += location.charge_bytes;
  drawer.open_bytes += location.charge_bytes;

  while (replaces && segments.size() > 1) remove_segment(drawer, segments.front());
  const std::size_t oldest = keeps_first_segment(tensors.reason) ? 1 : 0;
  bool made_room = false;
  while (drawer.charged_bytes > budget_bytes && oldest + 1 < segments.size()) {
    remove_segment(drawer, segments[oldest]);
    made_room = true;
  }
  return made_room;
}

std::size_t TensorLog::take_repeated_bytes() {
  std::size_t bytes = 0;
  for (Drawer& drawer : drawers_) bytes += drawer.writer.take_repeated_bytes();
  return bytes;
}

FramePtr TensorLog::take_next(std::uint64_t begin, std::uint64_t end, SequenceSet& sent) const {
  end = std::min(end, count_);
  for (std::uint64_t wanted = sent.first_missing(begin); wanted < end; wanted = sent.first_missing(wanted)) {
    const std::uint64_t kept = std::min(first_key_from(written_, wanted), first_key_from(unwritten_, wanted));
    if (kept != wanted) {
      sent.insert(wanted, std::min(kept, end));
      continue;
    }
    sent.insert(wanted);
    if (FramePtr frame = written_.contains(kept) ? read(written_.at(kept)) : unwritten_.at(kept))
      return frame;
  }
  return nullptr;
}

void TensorLog::keep_unwritten(FramePtr frame) {
  unwritten_bytes_ += frame->bytes.size();
  const std::uint64_t sequence = frame->header.sequence;
  unwritten_[sequence] = std::move(frame);
  while (unwritten_.size() > 1 && unwritten_bytes_ > recent_bytes_) {
    unwritten_bytes_ -= unwritten_.begin()->second->bytes.size();
    unwritten_.erase(unwritten_.begin());
  }
}

void TensorLog::remove_segment(Drawer& drawer, std::uint64_t segment) {
  drawer.writer.remove(segment);
  std::erase_if(written_, [&](const auto& entry) {
    const Location& location = entry.second;
    if (location.place.segment != segment) return false;
    kept_bytes_ -= location.frame_bytes;
    drawer.charged_bytes -= location.charge_bytes;
    return true;
  });
}

// Null if the segment was removed or changed by somebody else.
FramePtr TensorLog::read(const Location& location) const {
  const std::string path = drawers_[raw(location.reason)].writer.path_of(location.place.segment);
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes(location.frame_bytes, '\0');
  const auto offset = static_cast<off_t>(location.place.offset_bytes);
  if (!file || ::pread(file.get(), bytes.data(), bytes.size(), offset) != std::ssize(bytes)) return nullptr;
  const auto header = parse_header(bytes);
  return header ? std::make_shared<const Frame>(Frame{*header, std::move(bytes)}) : nullptr;
}

}  // namespace stepscope
