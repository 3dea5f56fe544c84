#include "model/format/frame_scanner.h"

#include <algorithm>

namespace stepscope {
namespace {

bool holds_header(std::string_view bytes) {
  for (std::size_t at = 0; (at = bytes.find(kSyncMarker, at)) != std::string_view::npos; ++at) {
    if (parse_header(bytes.substr(at))) return true;
  }
  return false;
}

}  // namespace

void FrameScanner::push(std::string_view bytes) {
  // Not sooner, so that no byte is moved again and again.
  if (position_ >= buffer_.size() - position_) {
    buffer_.erase(0, position_);
    refuted_until_ -= std::min(refuted_until_, position_);
    position_ = 0;
  }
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
    } else if (const auto frame = header ? check(rest.substr(0, header->frame_bytes())) : std::nullopt) {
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

// Headers that each claim the ones after them would have the same bytes summed again and again.
std::optional<FrameView> FrameScanner::check(std::string_view claimed) {
  if (position_ < refuted_until_ && holds_header(claimed.substr(1))) return std::nullopt;
  std::optional<FrameView> frame = parse_frame(claimed);
  if (!frame) refuted_until_ = std::max(refuted_until_, position_ + claimed.size());
  return frame;
}

ScanDamage FrameScanner::damage() const {
  return {earlier_regions_ + (skipped_damage_ ? 1 : 0), skipped_cut_};
}

void FrameScanner::skip_to_next_marker() {
  position_ = std::min(buffer_.find(kSyncMarker.front(), position_ + 1), buffer_.size());
}

}  // namespace stepscope
