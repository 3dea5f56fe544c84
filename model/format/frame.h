// The unit of both files and sockets: a 64-byte header, then a payload compressed alone. See docs/format.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "model/format/ids.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace stepscope {

// The newest that can be read. A frame carries the oldest version whose readers would not misread it.
inline constexpr std::uint8_t kFormatVersion = 2;
inline constexpr std::string_view kSyncMarker = "\x89SSF";
inline constexpr std::size_t kHeaderBytes = 64;
inline constexpr std::size_t kMaxPayloadBytes = std::size_t{64} << 20;

// Stored in captures: append only.
enum class FrameKind : std::uint16_t {
  None = 0,
  Definitions = 1,
  Summary = 2,
  Detail = 3,
  Tensor = 4,
  Index = 5,    // Ends a detail segment. sequence: that of its first Detail frame.
  History = 6,  // Stands for the Summary frames up to its own sequence number.
  Evicted = 7,  // sequence: how many Detail frames it lists.
  PackBegin = 0x100,
  PackEnd = 0x101,     // sequence: the number of frames since PackBegin.
  PackLoss = 0x102,    // The capture had already lost data when it was packed.
  PackRepair = 0x103,  // What was mended in the trace that it came from. sequence: how often.
  Request = 0x200,
  Status = 0x201,
};

// Kinds below this belong to a stream; the others, to the file or socket that carries it.
constexpr bool is_stream_kind(FrameKind kind) { return kind < FrameKind::PackBegin; }

enum class Codec : std::uint8_t { None, Zstd };

struct FrameHeader {
  FrameKind kind{};
  std::uint8_t version = 1;
  Codec codec = Codec::None;
  std::uint32_t stored_bytes = 0;
  std::uint32_t raw_bytes = 0;
  StreamId stream{};
  std::uint64_t sequence = 0;  // From 0 for each stream and kind.
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t definition_frames = 0;  // How many must be read before this frame.
  std::uint32_t payload_checksum = 0;

  bool is_newer_format() const { return version > kFormatVersion || codec > Codec::Zstd; }
  std::size_t frame_bytes() const { return kHeaderBytes + stored_bytes; }
};

// `bytes` is the whole frame, header included.
struct FrameView {
  FrameHeader header;
  std::string_view bytes;
};

struct Frame {
  FrameHeader header;
  std::string bytes;

  static Frame copy_of(const FrameView& view) { return {view.header, std::string(view.bytes)}; }
  FrameView view() const { return {header, bytes}; }
};

// Empty unless `bytes` begins with an intact header whose sizes are within the limits.
std::optional<FrameHeader> parse_header(std::string_view bytes);

// Empty unless `bytes` is exactly one intact frame.
std::optional<FrameView> parse_frame(std::string_view bytes);

// Stores the payload as it is; fills in the stored size and the checksums.
Frame seal_frame(FrameHeader header, std::string_view stored_payload);

// A frame whose payload is too small to be worth compressing.
Frame plain_frame(FrameHeader header, std::string_view payload = {});

class Compressor {
 public:
  Compressor();
  // The payload is at most kMaxPayloadBytes.
  Frame frame(FrameHeader header, std::string_view payload);

 private:
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> context_;
  std::string buffer_;
};

class Decompressor {
 public:
  Decompressor();
  // Aligned for FlatBuffers, and valid until the next call. Empty if the frame lies about its payload.
  std::optional<std::string_view> payload(const FrameView& frame);

 private:
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string buffer_;
};

}  // namespace stepscope
