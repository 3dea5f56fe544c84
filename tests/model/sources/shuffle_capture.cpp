// shuffle_capture IN OUT SEED: packs a capture with its detail frames in shuffled order.
#include <algorithm>
#include <cstdio>
#include <random>

#include "model/export/pack.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

void shuffle_capture(const std::string& source, const std::string& output_path, std::uint64_t seed) {
  pack_capture(source, output_path, Overwrite::Refuse);
  std::vector<Frame> frames = split_frames(read_bytes(output_path));
  const auto details = std::stable_partition(frames.begin(), frames.end() - 1, [](const Frame& frame) {
    return frame.header.kind != FrameKind::Detail;
  });
  std::shuffle(details, frames.end() - 1, std::mt19937_64(seed));

  OutputFile output(output_path, Overwrite::Replace);
  output.write(join_frames(frames));
  output.commit();
  std::printf("shuffled %td detail frames\n", frames.end() - 1 - details);
}

}  // namespace
}  // namespace stepscope

int main(int count, char** arguments) {
  if (count != 4) {
    std::fputs("usage: shuffle_capture IN OUT SEED\n", stderr);
    return 2;
  }
  try {
    stepscope::shuffle_capture(arguments[1], arguments[2], std::stoull(arguments[3]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "shuffle_capture: %s\n", error.what());
    return 2;
  }
}
