#include "model/index/segment_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "model/format/file_descriptor.h"
#include "model/index/index_codec.h"

namespace stepscope {
namespace {

struct Trailer {
  std::uint64_t index_offset_bytes = 0;
  std::uint64_t memory_bytes = 0;
};

constexpr std::uint64_t kTrailerFrameBytes = kHeaderBytes + sizeof(Trailer);

class SegmentFile {
 public:
  explicit SegmentFile(const std::string& path)
      : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (file_ && ::fstat(file_.get(), &status) == 0) size_ = status.st_size;
  }

  std::optional<Trailer> trailer() const {
    if (size_ < kTrailerFrameBytes) return std::nullopt;
    const std::string bytes = read(trailer_offset(), kTrailerFrameBytes);
    const auto frame = parse_frame(bytes);
    if (!frame || frame->header.kind != FrameKind::Index || frame->header.codec != Codec::None ||
        frame->header.is_newer_format() || bytes.size() != kTrailerFrameBytes) {
      return std::nullopt;
    }
    Trailer found;
    bytes.copy(reinterpret_cast<char*>(&found), sizeof found, kHeaderBytes);
    const bool fits = found.index_offset_bytes < trailer_offset() &&
                      trailer_offset() - found.index_offset_bytes <= kHeaderBytes + kMaxPayloadBytes;
    return fits ? std::optional(found) : std::nullopt;
  }

  std::uint64_t trailer_offset() const { return size_ - kTrailerFrameBytes; }

  // Whether the pages hold every Detail frame before `end_bytes`, as far as the headers at their seams tell.
  bool is_tiled_by(std::span<const IndexedPage> pages, StreamId stream, std::uint64_t end_bytes) const {
    std::uint64_t offset = 0;
    const auto is_frame = [&](const std::optional<FrameHeader>& header, std::uint64_t sequence) {
      return header && header->kind == FrameKind::Detail && header->stream == stream &&
             header->sequence == sequence;
    };
    for (const IndexedPage& page : pages) {
      const auto last = header_at(page.last_frame_at_bytes);
      if (!has_only_definitions({offset, page.extent.begin_bytes}) ||
          !is_frame(header_at(page.extent.begin_bytes), page.facts.first_sequence) ||
          !is_frame(last, page.facts.end_sequence - 1) ||
          page.last_frame_at_bytes + last->frame_bytes() != page.extent.end_bytes) {
        return false;
      }
      offset = page.extent.end_bytes;
    }
    return has_only_definitions({offset, end_bytes});
  }

  std::string read(std::uint64_t offset, std::size_t count) const {
    std::string bytes(count, '\0');
    bytes.resize(std::max<ssize_t>(0, ::pread(file_.get(), bytes.data(), count, static_cast<off_t>(offset))));
    return bytes;
  }

 private:
  std::optional<FrameHeader> header_at(std::uint64_t offset) const {
    return parse_header(read(offset, kHeaderBytes));
  }

  bool has_only_definitions(FileExtent extent) const {
    while (extent.begin_bytes < extent.end_bytes) {
      const auto header = header_at(extent.begin_bytes);
      if (!header || header->kind != FrameKind::Definitions) return false;
      extent.begin_bytes += header->frame_bytes();
    }
    return extent.begin_bytes == extent.end_bytes;
  }

  FileDescriptor file_;
  std::uint64_t size_ = 0;
};

}  // namespace

std::vector<Frame> seal_index(StreamId stream, std::span<const IndexedPage> pages,
                              std::uint64_t offset_bytes) {
  const std::string payload = encode_index(pages);
  if (pages.empty() || payload.size() > kMaxPayloadBytes / 2) return {};
  const FrameHeader header{.kind = FrameKind::Index,
                           .stream = stream,
                           .sequence = pages.front().facts.first_sequence,
                           .begin_ns = pages.front().facts.time.begin_ns,
                           .end_ns = pages.back().facts.time.end_ns};
  Trailer trailer{offset_bytes};
  for (const IndexedPage& page : pages) trailer.memory_bytes += page.facts.memory_bytes;
  return {Compressor().frame(header, payload),
          plain_frame(header, {reinterpret_cast<const char*>(&trailer), sizeof trailer})};
}

std::optional<std::uint64_t> indexed_memory_bytes(const std::string& path) {
  const auto trailer = SegmentFile(path).trailer();
  return trailer ? std::optional(trailer->memory_bytes) : std::nullopt;
}

std::optional<SegmentIndex> read_segment_index(const std::string& path) {
  const SegmentFile file(path);
  const auto trailer = file.trailer();
  if (!trailer) return std::nullopt;
  const std::uint64_t offset = trailer->index_offset_bytes;
  const std::string bytes = file.read(offset, file.trailer_offset() - offset);
  const auto frame = parse_frame(bytes);
  auto pages = frame ? decode_index_frame(*frame) : std::nullopt;
  if (!pages || !file.is_tiled_by(*pages, frame->header.stream, offset)) return std::nullopt;
  return SegmentIndex{Frame::copy_of(*frame), std::move(*pages)};
}

std::optional<std::vector<IndexedPage>> decode_index_frame(const FrameView& frame) {
  if (frame.header.kind != FrameKind::Index || frame.header.is_newer_format()) return std::nullopt;
  Decompressor decompressor;
  const auto payload = decompressor.payload(frame);
  return payload ? decode_index(*payload) : std::nullopt;
}

}  // namespace stepscope
