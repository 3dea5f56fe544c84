// usage: follow_source SOURCE OUT. Follows a run until it ends, and appends each frame to OUT as it comes.
#include <cstdio>
#include <exception>
#include <fstream>

#include "model/sources/source.h"
#include "model/store/store.h"

int main(int argc, char** argv) {
  using namespace stepscope;
  if (argc != 3) return 2;
  try {
    std::ofstream out(argv[2], std::ios::binary);
    Store store;
    const auto append = [&](const FrameView& frame) { out << frame.bytes << std::flush; };
    read_source(argv[1], store, {.follow = true, .on_frame = append});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
