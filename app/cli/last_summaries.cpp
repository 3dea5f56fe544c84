#include "app/cli/last_summaries.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <optional>
#include <utility>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"
#include "model/format/payloads.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFramesDecoded = 8;
constexpr std::uintmax_t kLargestSegmentBytes = std::uintmax_t{64} << 20;

std::optional<fs::path> newest_summary_segment(const std::string& folder) {
  std::optional<std::pair<std::uint64_t, fs::path>> newest;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const auto name = SegmentName::parse(entry->path().filename().string());
    if (!name || name->kind != FrameKind::Summary || entry->file_size(error) > kLargestSegmentBytes) continue;
    if (!newest || name->first_sequence > newest->first) newest = {name->first_sequence, entry->path()};
  }
  return newest ? std::optional(newest->second) : std::nullopt;
}

bool holds_non_finite(const Summary& summary) {
  const auto is_bad_loss = [](const Scalar& scalar) {
    return (scalar.kind == ScalarKind::Loss || scalar.kind == ScalarKind::LossAfresh) &&
           !std::isfinite(scalar.value);
  };
  const auto is_bad_reading = [](const GradientReading& reading) {
    return reading.point == ReadPoint::OptimizerEntry &&
           std::ranges::any_of(reading.rows, [](const GradientRow& row) {
             return row.statistics.nans + row.statistics.infinities > 0;
           });
  };
  return std::ranges::any_of(summary.scalars, is_bad_loss) ||
         std::ranges::any_of(summary.late_scalars, is_bad_loss) ||
         std::ranges::any_of(summary.gradients, is_bad_reading) ||
         std::ranges::any_of(summary.late_gradients, is_bad_reading);
}

}  // namespace

bool last_summaries_hold_non_finite(const std::string& capture_folder) {
  const auto path = newest_summary_segment(capture_folder);
  if (!path) return false;
  std::deque<std::pair<FrameHeader, std::string>> last;
  try {
    FrameFile file(path->string());
    while (const auto frame = file.next()) {
      if (frame->header.kind != FrameKind::Summary) continue;
      if (last.size() == kFramesDecoded) last.pop_front();
      last.emplace_back(frame->header, frame->bytes);
    }
  } catch (const Error&) {
    return false;
  }
  Decompressor decompressor;
  return std::ranges::any_of(last, [&](const auto& frame) {
    const auto payload = decompressor.payload({frame.first, frame.second});
    const auto summary = payload ? decode_summary(*payload) : std::nullopt;
    return summary && holds_non_finite(*summary);
  });
}

}  // namespace stepscope
