// A stream's frames on disk, under the folder's size limit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/publish/publisher.h"
#include "capture/publish/segment_indexer.h"
#include "capture/publish/segment_writer.h"
#include "capture/publish/tensor_log.h"
#include "capture/retention/folder_keeper.h"
#include "model/format/frame_file.h"
#include "model/format/summary_files.h"

namespace stepscope {

class FrameLog {
 public:
  // One reader's place on disk, so that reading in rising order passes over each segment once.
  struct Bookmark {
    std::optional<SummaryFiles> summaries;
    std::optional<FrameFile> file;
    std::uint64_t segment = 0;
    std::uint64_t next_sequence = 0;
  };

  // Throws Error if the folder cannot be written.
  FrameLog(const PublisherOptions& options, StreamId stream);
  ~FrameLog() { details_.close(); }
  FrameLog(const FrameLog&) = delete;
  FrameLog& operator=(const FrameLog&) = delete;

  SegmentIndexer& indexer() { return indexer_; }

  // Throws Error if the frame did not reach the disk.
  void append(const FramePtr& frame);
  // Likewise. Returns whether older tensors had to make room.
  bool append(const TensorFrame& frame);

  // The frame with this number; if that is gone, the first one after it; null if there is none. In place of
  // summaries there may be a History frame.
  FramePtr find_summary(std::uint64_t sequence, Bookmark& bookmark) const;
  FramePtr find_detail(std::uint64_t sequence, Bookmark& bookmark) const;
  // The index of the sealed segment that begins with this frame, if its frames are all before `end`,
  // which then becomes their end. Otherwise null.
  FramePtr find_index(std::uint64_t sequence, std::uint64_t& end) const;
  // The latest Evicted frame, or null. It explains every gap that find_detail() has met.
  const FramePtr& evicted() const { return evicted_; }

  const SegmentWriter& details() const { return details_; }
  const TensorLog& tensors() const { return tensors_; }
  std::uint64_t total_bytes() const;

 private:
  void append_summary(const Frame& frame);
  void append_detail(const Frame& frame);
  void admit(const Frame& frame);
  void read_evicted() const;
  FramePtr find_in_segment(std::uint64_t segment, std::uint64_t sequence, Bookmark& bookmark) const;

  std::string folder_;
  StreamId stream_;
  std::uint64_t most_segment_bytes_;
  DefinitionLog definitions_;
  SegmentIndexer indexer_;
  SegmentWriter summaries_;
  SegmentWriter details_;
  TensorLog tensors_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t unjudged_detail_bytes_ = 0;  // Since a summary segment was last sealed.
  std::uint64_t summary_segment_ = 0;
  std::uint64_t passes_seen_ = 0;
  mutable FramePtr evicted_;
  FolderKeeper keeper_;
};

}  // namespace stepscope
