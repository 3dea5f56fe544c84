#include "capture/publish/segment_writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "capture/publish/segment_indexer.h"
#include "model/format/error.h"
#include "model/format/frame_file.h"

namespace stepscope {

SegmentWriter::SegmentWriter(std::string folder, StreamId stream, FrameKind kind, std::size_t segment_bytes)
    : folder_(std::move(folder)), stream_(stream), kind_(kind), segment_bytes_(segment_bytes) {}

void SegmentWriter::write_definitions(const DefinitionLog& definitions) {
  if (!file_) open_segment();
  while (definitions_written_ < definitions.count()) {
    const Frame& frame = *definitions.first_from(definitions_written_);
    write(frame);
    definitions_written_ = frame.header.sequence + 1;
    repeated_bytes_ += frame.bytes.size();
  }
}

SegmentPlace SegmentWriter::append(const Frame& frame, const DefinitionLog& definitions) {
  next_sequence_ = frame.header.sequence;
  std::optional<IndexedPage> described = indexer_ != nullptr ? indexer_->take(frame) : std::nullopt;
  if (is_full()) close();
  write_definitions(definitions);
  const SegmentPlace place{segments_.back(), file_bytes_};
  write(frame);
  if (indexer_ != nullptr) indexer_->add(std::move(described), {place.offset_bytes, file_bytes_});
  if (!opening_bytes_) opening_bytes_ = place.offset_bytes;
  ++next_sequence_;
  return place;
}

void SegmentWriter::close() {
  try {
    for (const Frame& frame :
         indexer_ != nullptr && file_ ? indexer_->seal(file_bytes_) : std::vector<Frame>()) {
      write(frame);
      repeated_bytes_ += frame.bytes.size();
    }
    file_ = {};
  } catch (const std::exception&) {
    file_ = {};  // Without its index a segment is only slower to open.
  }
}

// Never before the rest outweighs the definitions that open it, or repeating those could swamp the capture.
bool SegmentWriter::is_full() const {
  return file_ && opening_bytes_ &&
         file_bytes_ - *opening_bytes_ >= std::max(segment_bytes_, *opening_bytes_);
}

void SegmentWriter::remove(std::uint64_t first_sequence) {
  ::unlink(path_of(first_sequence).c_str());
  std::erase(segments_, first_sequence);
}

void SegmentWriter::forget_removed() {
  std::erase_if(segments_, [this](std::uint64_t segment) {
    return segment != segments_.back() && ::access(path_of(segment).c_str(), F_OK) != 0 && errno == ENOENT;
  });
}

std::string SegmentWriter::path_of(std::uint64_t first_sequence) const {
  return folder_ + "/" + SegmentName{stream_, kind_, first_sequence}.file_name();
}

void SegmentWriter::open_segment() {
  const std::string path = path_of(next_sequence_);
  file_ = FileDescriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600));
  if (!file_) fail(errno_text());
  mark_as_being_written(file_);
  if (segments_.empty() || segments_.back() != next_sequence_) segments_.push_back(next_sequence_);
  definitions_written_ = file_bytes_ = 0;
  opening_bytes_.reset();
  if (indexer_ != nullptr) indexer_->begin_segment();
}

void SegmentWriter::write(const Frame& frame) {
  std::string_view rest = frame.bytes;
  while (!rest.empty()) {
    const ssize_t count = ::write(file_.get(), rest.data(), rest.size());
    if (count >= 0) {
      rest.remove_prefix(count);
    } else if (errno != EINTR) {
      const std::string cause = errno_text();
      std::ignore = ::ftruncate(file_.get(), static_cast<off_t>(file_bytes_));
      fail(cause);
    }
  }
  file_bytes_ += frame.bytes.size();

  // Writes to a removed file succeed.
  struct stat status{};
  if (::fstat(file_.get(), &status) == 0 && status.st_nlink == 0) {
    file_ = {};
    fail("it was removed");
  }
}

void SegmentWriter::fail(const std::string& cause) const {
  throw Error("cannot write the capture " + folder_ + ": " + cause + "; record to a writable disk with room");
}

}  // namespace stepscope
