// The scanner, every decoder and the store, on a file of frames.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "model/format/frame_scanner.h"
#include "model/index/segment_index.h"
#include "model/sources/frame_adapter.h"
#include "model/store/store.h"
#include "tests/fuzz/look_at.h"

namespace stepscope {
namespace {

template <typename Value>
void read_field(std::string_view header, std::size_t offset, Value& value) {
  std::memcpy(&value, header.data() + offset, sizeof value);
}

// With the checksums put right, which a mutation would otherwise never get past.
std::string resealed(std::string_view bytes) {
  std::string frames;
  while (bytes.size() >= kHeaderBytes) {
    FrameHeader header;
    read_field(bytes, 4, header.kind);
    read_field(bytes, 6, header.version);
    read_field(bytes, 7, header.codec);
    read_field(bytes, 8, header.stored_bytes);
    read_field(bytes, 12, header.raw_bytes);
    read_field(bytes, 16, header.stream);
    read_field(bytes, 24, header.sequence);
    read_field(bytes, 32, header.begin_ns);
    read_field(bytes, 40, header.end_ns);
    read_field(bytes, 48, header.definition_frames);
    const std::string_view payload = bytes.substr(kHeaderBytes, header.stored_bytes);
    if (header.codec == Codec::None) header.raw_bytes = payload.size();
    frames += seal_frame(header, payload).bytes;
    bytes.remove_prefix(kHeaderBytes + payload.size());
  }
  return frames;
}

void read(std::string_view bytes) {
  constexpr std::size_t kPieceBytes = 1000;
  Store store;
  FrameAdapter adapter(store, {}, false);
  FrameScanner scanner;
  for (bool is_closed = false; !is_closed;) {
    is_closed = bytes.empty();
    is_closed ? scanner.close() : scanner.push(bytes.substr(0, kPieceBytes));
    bytes.remove_prefix(std::min(bytes.size(), kPieceBytes));
    while (const auto frame = scanner.next()) {
      decode_index_frame(*frame);
      adapter.add(*frame);
    }
  }
  adapter.release_all();
  adapter.report_gaps();
  look_at(*store.snapshot());
}

}  // namespace
}  // namespace stepscope

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  stepscope::read(stepscope::resealed(bytes).append(bytes.substr(0, 200)));
  return 0;
}
