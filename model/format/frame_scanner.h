// Finds the frames in bytes that arrive in pieces of any size, stepping over damage. Does no I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/format/frame.h"

namespace stepscope {

struct ScanDamage {
  std::uint64_t regions = 0;  // Stretches of bytes that were not frames, apart from a cut-off end.
  bool cut_off = false;       // The input ended inside a frame.
};

class FrameScanner {
 public:
  void push(std::string_view bytes);
  // No more bytes will come. Call next() until it is empty, then damage() is final.
  void close() { closed_ = true; }

  // The next intact frame, valid until the next push().
  std::optional<FrameView> next();

  bool has_partial_frame() const { return position_ < buffer_.size(); }
  ScanDamage damage() const;

 private:
  std::optional<FrameView> check(std::string_view claimed);
  void skip_to_next_marker();

  std::string buffer_;
  std::size_t position_ = 0;
  std::size_t refuted_until_ = 0;  // The furthest end of a frame whose payload failed its checksum.
  bool closed_ = false;
  // Both are about the bytes since the last intact frame.
  bool skipped_damage_ = false;
  bool skipped_cut_ = false;
  std::uint64_t earlier_regions_ = 0;
};

}  // namespace stepscope
