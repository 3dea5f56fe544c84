// follow_run ADDRESS OUT: a viewer without a window. Prints a line at its first frame, follows the run to its
// end, and writes every frame that it was given.
#include <exception>
#include <fstream>
#include <iostream>
#include <utility>

#include "model/sources/source.h"
#include "model/store/store.h"

int main(int count, char** arguments) try {
  using namespace stepscope;
  if (count != 3) return 2;
  std::ofstream output(arguments[2], std::ios::binary);
  bool has_begun = false;
  const auto keep = [&](const FrameView& frame) {
    output << frame.bytes;
    if (!std::exchange(has_begun, true)) std::cout << "following\n" << std::flush;
  };
  Store store;
  read_source(arguments[1], store, {.follow = true, .on_frame = keep});
  return store.snapshot()->complete ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
