#include "model/sources/indexed_segments.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"
#include "model/index/segment_index.h"
#include "model/sources/detail_origins.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

std::uint64_t size_of(const std::string& path) {
  std::error_code error;
  const std::uint64_t bytes = fs::file_size(path, error);
  return error ? 0 : bytes;
}

// Those that open the segment. False if it cannot be read.
bool read_definitions(const std::string& path, Reading& reading) {
  try {
    FrameFile file(path);
    for (auto frame = file.next(); frame && frame->header.kind == FrameKind::Definitions; frame = file.next())
      reading.adapter.add(*frame);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void read_indexes(std::span<const std::string> paths, Reading& reading) {
  const std::size_t budget_bytes = reading.adapter.detail_budget_bytes();
  if (budget_bytes == SIZE_MAX) return;
  std::uint64_t memory_bytes = 0;
  for (const std::string& path : paths) {
    if (memory_bytes > budget_bytes) break;
    add_saturating(memory_bytes, indexed_memory_bytes(path).value_or(size_of(path) * kDetailExpansion));
  }
  if (memory_bytes <= budget_bytes) return;

  std::set<StreamId> defined;
  for (const std::string& path : paths) {
    const auto name = SegmentName::parse(fs::path(path).filename().string());
    const std::uint64_t bytes = size_of(path);
    const auto index = read_segment_index(path);
    if (!name || !index || index->frame.header.stream != name->stream) continue;
    if (!defined.contains(name->stream) && !read_definitions(path, reading)) continue;
    defined.insert(name->stream);
    if (!reading.adapter.add_pages(name->stream, index->pages, file_origin(path))) continue;
    reading.scanned_bytes[path] = bytes;
    SourceProgress& progress = reading.progress;
    if (progress.state == SourceState::Loading)
      progress.bytes_done = std::min(progress.bytes_done + bytes, progress.bytes_total);
    reading.check_in();
  }
}

}  // namespace stepscope
