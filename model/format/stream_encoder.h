// Turns one stream's batches into numbered frames.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/format/frame.h"
#include "model/format/payloads.h"

namespace stepscope {

class StreamEncoder {
 public:
  explicit StreamEncoder(StreamId stream, std::size_t max_payload_bytes = kMaxPayloadBytes)
      : stream_(stream), max_payload_bytes_(max_payload_bytes) {}

  // One frame, or several for a batch too large for one. A batch that readers would refuse throws Error
  // and takes no sequence number.
  std::vector<Frame> encode(const Definitions& definitions);
  std::vector<Frame> encode(Summary summary);  // Fills in the frame counts.
  std::vector<Frame> encode(const Detail& detail);

 private:
  template <typename Batch>
  std::vector<Frame> encode_batch(const Batch& batch, FrameKind kind, std::uint64_t& frame_count);
  template <typename Batch>
  void append_frames(const Batch& batch, FrameHeader& header, std::vector<Frame>& frames);

  StreamId stream_;
  std::size_t max_payload_bytes_;
  std::uint64_t definition_frames_ = 0;
  std::uint64_t summary_frames_ = 0;
  std::uint64_t detail_frames_ = 0;
  Compressor compressor_;
  std::string buffer_;
};

}  // namespace stepscope
