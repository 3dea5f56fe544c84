#include "model/format/frame_scanner.h"

#include <algorithm>

namespace stepscope {

void FrameScanner::push(std::string_view bytes) {
  buffer_.erase(0, position_);
  position_ = 0;
  buffer_.append(bytes);
}

std::optional<FrameView> FrameScanner::next() {
  while (has_partial_frame()) {
    const std::string_view rest = std::string_view(buffer_).substr(position_);
    const auto header = parse_header(rest);
    const bool incomplete =
        header ? rest.size() < header->frame_bytes()
               : rest.size() < kHeaderBytes && kSyncMarker.starts_with(rest.substr(0, kSyncMarker.size()));
    if (incomplete) {
      if (!closed_) return std::nullopt;
      skipped_cut_ = true;
    } else if (const auto frame =
                   header ? parse_frame(rest.substr(0, header->frame_bytes())) : std::nullopt) {
      position_ += frame->bytes.size();
      if (skipped_damage_ || skipped_cut_) ++earlier_regions_;
      skipped_damage_ = skipped_cut_ = false;
      return frame;
    } else if (!skipped_cut_) {
      skipped_damage_ = true;
    }
    // Not by the header's length: if bytes of this frame are missing, the next one begins inside it.
    skip_to_next_marker();
  }
  return std::nullopt;
}

ScanDamage FrameScanner::damage() const {
  return {earlier_regions_ + (skipped_damage_ ? 1 : 0), skipped_cut_};
}

void FrameScanner::skip_to_next_marker() {
  position_ = std::min(buffer_.find(kSyncMarker.front(), position_ + 1), buffer_.size());
}

}  // namespace stepscope
