// Writes a synthetic run as a capture file, for tests of the command line that need no torch.
// usage: write_synthetic_capture OUT STEPS RANKS [--newer-format]
#include <algorithm>
#include <fstream>
#include <map>
#include <string>

#include "model/format/stream_encoder.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

class FrameWriter final : public RecordSink {
 public:
  FrameWriter(std::ostream& file, std::uint8_t version) : file_(file), version_(version) {}

  void add(StreamId stream, Definitions definitions) override { write(stream, definitions); }
  void add(StreamId stream, Summary summary) override { write(stream, summary); }
  void add(StreamId stream, Detail detail) override { write(stream, detail); }
  void add(Repair /*repair*/) override {}

 private:
  void write(StreamId stream, const auto& records) {
    StreamEncoder& encoder = encoders_.try_emplace(stream, stream).first->second;
    for (Frame& frame : encoder.encode(records)) {
      frame.header.version = std::max(frame.header.version, version_);
      file_ << seal_frame(frame.header, std::string_view(frame.bytes).substr(kHeaderBytes)).bytes;
    }
  }

  std::ostream& file_;
  std::uint8_t version_;
  std::map<StreamId, StreamEncoder> encoders_;
};

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  std::ofstream file(argv[1], std::ios::binary);
  stepscope::FrameWriter writer(file, argc > 4 ? stepscope::kFormatVersion + 1 : 1);
  stepscope::SyntheticRun run({.ranks = std::stoi(argv[3])});
  run.add_steps(writer, std::stoi(argv[2]));
  run.finish(writer);
  return file.flush() ? 0 : 1;
}
