#include "model/format/capture_layout.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

namespace stepscope {
namespace {

constexpr std::size_t kStreamDigits = 16;
constexpr std::size_t kSequenceDigits = 10;

std::string padded(std::uint64_t value, int base, std::size_t digits) {
  std::array<char, 20> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value, base).ptr);
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

std::uint64_t leading_number(std::string_view text, int base) {
  std::uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

const char* kind_infix(FrameKind kind) {
  if (kind == FrameKind::Tensor) return ".tensors.";
  if (kind == FrameKind::History) return ".history.";
  if (kind == FrameKind::Evicted) return ".evicted.";
  return kind == FrameKind::Summary ? ".summary." : ".detail.";
}

}  // namespace

std::string SegmentName::file_name() const {
  return to_hex(stream) + kind_infix(kind) + padded(first_sequence, 10, kSequenceDigits) + ".frames";
}

std::optional<SegmentName> SegmentName::parse(std::string_view file_name) {
  const std::size_t second_dot = file_name.find('.', kStreamDigits + 1);
  if (second_dot == std::string_view::npos) return std::nullopt;
  for (const FrameKind candidate :
       {FrameKind::Summary, FrameKind::Detail, FrameKind::Tensor, FrameKind::History, FrameKind::Evicted}) {
    const SegmentName name{StreamId{leading_number(file_name, 16)}, candidate,
                           leading_number(file_name.substr(second_dot + 1), 10)};
    if (name.file_name() == file_name) return name;
  }
  return std::nullopt;
}

StreamId random_stream_id() {
  std::random_device device;
  return StreamId{std::uniform_int_distribution<std::uint64_t>(1)(device)};
}

std::string to_hex(StreamId stream) { return padded(raw(stream), 16, kStreamDigits); }

}  // namespace stepscope
