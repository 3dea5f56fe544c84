// Appends one stream's frames of one kind to files of bounded size, each with the definitions it needs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "capture/publish/definition_log.h"
#include "model/format/capture_layout.h"
#include "model/format/file_descriptor.h"
#include "model/format/frame.h"

namespace stepscope {

class SegmentIndexer;

struct SegmentPlace {
  std::uint64_t segment = 0;  // Its first sequence number.
  std::uint64_t offset_bytes = 0;
};

// A failed call throws Error and leaves whole frames on disk. The next call tries again.
class SegmentWriter {
 public:
  SegmentWriter(std::string folder, StreamId stream, FrameKind kind, std::size_t segment_bytes);

  void write_definitions(const DefinitionLog& definitions);
  SegmentPlace append(const Frame& frame, const DefinitionLog& definitions);
  void close();  // The next frame begins a segment.
  void index_with(SegmentIndexer& indexer) { indexer_ = &indexer; }
  void remove(std::uint64_t first_sequence);
  void forget_removed();  // The segments that others have removed.

  void set_segment_bytes(std::size_t bytes) { segment_bytes_ = bytes; }
  bool is_full() const;
  // Of the definitions and indexes written since the last call.
  std::size_t take_repeated_bytes() { return std::exchange(repeated_bytes_, 0); }

  // The first sequence number of each segment, rising: the only index that is kept.
  const std::vector<std::uint64_t>& segments() const { return segments_; }
  std::string path_of(std::uint64_t first_sequence) const;

 private:
  void open_segment();
  void write(const Frame& frame);
  [[noreturn]] void fail(const std::string& cause) const;

  std::string folder_;
  StreamId stream_;
  FrameKind kind_;
  std::size_t segment_bytes_;
  std::vector<std::uint64_t> segments_;
  std::uint64_t next_sequence_ = 0;
  std::size_t repeated_bytes_ = 0;
  SegmentIndexer* indexer_ = nullptr;

  // Of the open segment.
  FileDescriptor file_;
  std::uint64_t definitions_written_ = 0;
  std::size_t file_bytes_ = 0;
  std::optional<std::size_t> opening_bytes_;  // Before its first record.
};

}  // namespace stepscope
