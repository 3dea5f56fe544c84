// usage: write_fuzz_seeds FOLDER FILE_OF_FRAMES...
// Writes where the fuzzers of frames and of messages start, in FOLDER/frames and FOLDER/messages.
#include <filesystem>
#include <fstream>
#include <map>
#include <span>
#include <string>

#include "model/format/frame_file.h"
#include "model/format/messages.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSeedBytes = 24 << 10;
constexpr int kFramesOfAKind = 3;

void write_seed(const fs::path& folder, std::string_view bytes) {
  static int count = 0;
  fs::create_directories(folder);
  std::ofstream(folder / ("seed-" + std::to_string(count++)), std::ios::binary) << bytes;
}

// Uncompressed, so that a mutation changes a field rather than spoiling the whole.
void write_frames(const fs::path& folder, const std::string& path) {
  FrameFile file(path);
  Decompressor decompressor;
  std::map<FrameKind, int> counts;
  std::string together;
  while (const auto frame = file.next()) {
    if (counts[frame->header.kind]++ >= kFramesOfAKind) continue;
    FrameHeader header = frame->header;
    header.codec = Codec::None;
    const std::string plain = plain_frame(header, decompressor.payload(*frame).value_or("")).bytes;
    write_seed(folder, plain);
    if (counts[header.kind] == 1) write_seed(folder, frame->bytes);
    if (together.size() + plain.size() <= kSeedBytes) together += plain;
  }
  write_seed(folder, together);
}

void write_messages(const fs::path& folder) {
  Subscribe subscribe{true, {3, 7}};
  subscribe.cursor.details.insert(2, 9);
  subscribe.cursor.tensors.insert(4);
  const Request request{1,
                        4096,
                        subscribe,
                        {FetchTensor{{ParameterId{1}}}, FetchTiles{CopyId{2}, 0, 3}, PauseRecording{},
                         ResumeRecording{}, RecordInFull{5, 10}, SetDetailLevel{}}};
  write_seed(folder, encode_message(request).bytes.substr(kHeaderBytes));
  const Status status{StreamId{1}, true, "/capture", {"ipc:///a", "stream://00ff"}};
  write_seed(folder, encode_message(status).bytes.substr(kHeaderBytes));
  write_seed(folder, "user@[::1]:22/~/run.stepscope");
  write_seed(folder, "host:5555/" + std::string(64, 'a'));
  using namespace std::string_view_literals;
  write_seed(folder, "hello\nstepscope-gateway-1 2f61\n\1\0\0\0\2\0\0\0xyz"sv);
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::filesystem::path folder = argv[1];
  for (const char* path : std::span(argv, argc).subspan(2)) stepscope::write_frames(folder / "frames", path);
  stepscope::write_messages(folder / "messages");
}
