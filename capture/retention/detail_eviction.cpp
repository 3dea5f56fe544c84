#include "capture/retention/detail_eviction.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "capture/retention/whole_file.h"
#include "model/format/capture_layout.h"
#include "model/format/file_descriptor.h"
#include "model/format/retention_codec.h"

namespace stepscope {
namespace {

// As of the latest history.
std::vector<TimeRange> read_kept_times(const StreamFiles& files) {
  if (files.histories.empty()) return {};
  const std::optional<Frame> frame = read_first_frame(files.histories.back().path, FrameKind::History);
  Decompressor decompressor;
  const auto payload = frame ? decompressor.payload(frame->view()) : std::nullopt;
  return (payload ? decode_kept_times(*payload) : std::nullopt).value_or(std::vector<TimeRange>{});
}

std::vector<EvictedStretch> read_stretches(const StreamOnDisk& stream) {
  const std::optional<Frame> frame = read_evicted_frame(stream.folder, stream.id);
  return frame ? stretches_of(frame->view()) : std::vector<EvictedStretch>{};
}

// Reads no payload. Stops at damage.
void for_each_header(const std::string& path, const auto& visit) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, kHeaderBytes> bytes{};
  for (off_t offset = 0; ::pread(file.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes);) {
    const auto header = parse_header({bytes.data(), bytes.size()});
    if (!header) return;
    visit(*header);
    offset += static_cast<off_t>(header->frame_bytes());
  }
}

// Neighbours merge, so there is about one stretch for each segment that is kept.
std::vector<EvictedStretch> with(const EvictedStretch& added, std::vector<EvictedStretch> stretches) {
  stretches.push_back(added);
  std::ranges::sort(stretches, {}, &EvictedStretch::first_frame);
  std::vector<EvictedStretch> merged;
  for (const EvictedStretch& stretch : stretches) {
    if (merged.empty() || merged.back().end_frame < stretch.first_frame) {
      merged.push_back(stretch);
    } else {
      merged.back().end_frame = std::max(merged.back().end_frame, stretch.end_frame);
      merged.back().time = hull(merged.back().time, stretch.time);
    }
  }
  return merged;
}

}  // namespace

bool DetailEviction::evict_oldest() {
  const std::vector<StreamFile>& segments = stream_.files.details;
  std::uint64_t kept_bytes = 0;
  for (std::size_t segment = 0; segment + 1 < segments.size(); ++segment) {
    kept_bytes += segments[segment].bytes;
    if (extent_of(segment).importance == 0 || kept_bytes > stream_.allowance.kept_detail_bytes()) {
      evict(least_important(segment + 1));
      return true;
    }
  }
  return false;
}

bool DetailEviction::evict_any(bool has_writer) {
  const std::size_t count = stream_.files.details.size();
  const std::size_t spared = has_writer ? 1 : 0;
  if (count <= spared) return false;
  evict(least_important(count - spared));
  return true;
}

const DetailEviction::Extent& DetailEviction::extent_of(std::size_t segment) {
  const StreamFile& file = stream_.files.details[segment];
  const auto [entry, is_new] = extents_.try_emplace(file.number, Extent{.end_frame = file.number});
  Extent& extent = entry->second;
  if (!is_new) return extent;

  if (!kept_times_) kept_times_ = read_kept_times(stream_.files);
  for_each_header(file.path, [&](const FrameHeader& header) {
    if (header.kind != FrameKind::Detail) return;
    const TimeRange time{clamp_time(header.begin_ns), clamp_time(std::max(header.begin_ns, header.end_ns))};
    extent.end_frame = std::max(extent.end_frame, header.sequence + 1);
    // By frame, since detail is sampled: the segment may span many steps of which it holds nothing.
    const auto kept = std::ranges::find_if(*kept_times_, [&](TimeRange each) { return each.touches(time); });
    extent.importance = std::max<std::size_t>(extent.importance, kept_times_->end() - kept);
    extent.time = hull(extent.time.value_or(time), time);
  });
  return extent;
}

// Of the first so many. Of two that are kept for the same anomaly, the earlier has its cause.
std::size_t DetailEviction::least_important(std::size_t segments) {
  std::size_t least = 0;
  for (std::size_t segment = 1; segment < segments && extent_of(least).importance > 0; ++segment) {
    if (extent_of(segment).importance <= extent_of(least).importance) least = segment;
  }
  return least;
}

void DetailEviction::evict(std::size_t segment) {
  std::vector<StreamFile>& segments = stream_.files.details;
  if (const Extent& extent = extent_of(segment); extent.time) {
    EvictedStretch stretch{segments[segment].number, extent.end_frame, *extent.time};
    // A long span may have begun in time that the segment before still holds.
    if (const auto before = segment > 0 ? extent_of(segment - 1).time : std::nullopt)
      stretch.time.begin_ns = std::clamp(before->end_ns, stretch.time.begin_ns, stretch.time.end_ns);
    const Frame frame = evicted_frame(stream_.id, with(stretch, read_stretches(stream_)));
    stream_.files.evicted = {write_whole_file(
        stream_.folder, SegmentName{stream_.id, FrameKind::Evicted}.file_name(), {frame.bytes})};
  }
  remove_file(segments[segment]);
  segments.erase(segments.begin() + static_cast<std::ptrdiff_t>(segment));
}

}  // namespace stepscope
