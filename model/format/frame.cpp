#include "model/format/frame.h"

#include <xxhash.h>
#include <zstd.h>

#include <bit>
#include <cstring>
#include <new>

namespace stepscope {
namespace {

static_assert(std::endian::native == std::endian::little, "Header fields are copied as they lie in memory");

constexpr std::size_t kHeaderChecksumAt = 60;
constexpr int kZstdLevel = 1;
constexpr int kDetailZstdLevel =
    3;  // Its columns repeat from step to step, in matches too short for level 1.

template <typename Header, typename Visit>
void for_each_field(Header& header, Visit visit) {
  visit(4, header.kind);
  visit(6, header.version);
  visit(7, header.codec);
  visit(8, header.stored_bytes);
  visit(12, header.raw_bytes);
  visit(16, header.stream);
  visit(24, header.sequence);
  visit(32, header.begin_ns);
  visit(40, header.end_ns);
  visit(48, header.definition_frames);
  visit(56, header.payload_checksum);
}

std::uint32_t checksum(std::string_view bytes) {
  return static_cast<std::uint32_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

void grow(std::string& buffer, std::size_t bytes) {
  if (buffer.size() < bytes) buffer.resize(bytes);
}

}  // namespace

std::optional<FrameHeader> parse_header(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes || !bytes.starts_with(kSyncMarker)) return std::nullopt;
  std::uint32_t expected = 0;
  std::memcpy(&expected, &bytes[kHeaderChecksumAt], sizeof expected);
  if (expected != checksum(bytes.substr(0, kHeaderChecksumAt))) return std::nullopt;

  FrameHeader header;
  for_each_field(header, [&](std::size_t at, auto& field) { std::memcpy(&field, &bytes[at], sizeof field); });
  if (header.stored_bytes > kMaxPayloadBytes || header.raw_bytes > kMaxPayloadBytes) return std::nullopt;
  return header;
}

std::optional<FrameView> parse_frame(std::string_view bytes) {
  const auto header = parse_header(bytes);
  if (!header || header->frame_bytes() != bytes.size()) return std::nullopt;
  if (header->payload_checksum != checksum(bytes.substr(kHeaderBytes))) return std::nullopt;
  return FrameView{*header, bytes};
}

Frame seal_frame(FrameHeader header, std::string_view stored_payload) {
  header.stored_bytes = static_cast<std::uint32_t>(stored_payload.size());
  header.payload_checksum = checksum(stored_payload);

  std::string bytes;
  bytes.reserve(header.frame_bytes());
  bytes.append(kSyncMarker).resize(kHeaderBytes);
  for_each_field(header, [&](std::size_t at, auto& field) { std::memcpy(&bytes[at], &field, sizeof field); });
  const std::uint32_t header_checksum = checksum(std::string_view(bytes).substr(0, kHeaderChecksumAt));
  std::memcpy(&bytes[kHeaderChecksumAt], &header_checksum, sizeof header_checksum);
  bytes.append(stored_payload);
  return {header, std::move(bytes)};
}

Frame plain_frame(FrameHeader header, std::string_view payload) {
  header.codec = Codec::None;
  header.raw_bytes = static_cast<std::uint32_t>(payload.size());
  return seal_frame(header, payload);
}

Compressor::Compressor() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
}

Frame Compressor::frame(FrameHeader header, std::string_view payload) {
  grow(buffer_, ZSTD_compressBound(payload.size()));
  const int level = header.kind == FrameKind::Detail ? kDetailZstdLevel : kZstdLevel;
  const std::size_t stored_bytes = ZSTD_compressCCtx(context_.get(), buffer_.data(), buffer_.size(),
                                                     payload.data(), payload.size(), level);
  if (ZSTD_isError(stored_bytes) || stored_bytes >= payload.size()) return plain_frame(header, payload);
  header.codec = Codec::Zstd;
  header.raw_bytes = static_cast<std::uint32_t>(payload.size());
  return seal_frame(header, {buffer_.data(), stored_bytes});
}

Decompressor::Decompressor() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!context_) throw std::bad_alloc();
  buffer_.reserve(kHeaderBytes);  // Onto the heap, which is aligned.
}

std::optional<std::string_view> Decompressor::payload(const FrameView& frame) {
  const std::string_view stored = frame.bytes.substr(kHeaderBytes);
  const std::size_t raw_bytes = frame.header.raw_bytes;
  if (frame.header.codec == Codec::None) {
    if (stored.size() != raw_bytes) return std::nullopt;
    grow(buffer_, raw_bytes);
    stored.copy(buffer_.data(), raw_bytes);
  } else {
    if (ZSTD_getFrameContentSize(stored.data(), stored.size()) != raw_bytes) return std::nullopt;
    grow(buffer_, raw_bytes);
    if (ZSTD_decompressDCtx(context_.get(), buffer_.data(), raw_bytes, stored.data(), stored.size()) !=
        raw_bytes) {
      return std::nullopt;
    }
  }
  return std::string_view(buffer_.data(), raw_bytes);
}

}  // namespace stepscope
