// Records a thousand times to one path, and says what the process holds early and at the end. test_faults.py
// runs it.
#include <malloc.h>
#include <stepscope/capture.h>
#include <torch/nn/modules/linear.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>

namespace {

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

void say_what_is_held() {
  std::ifstream maps("/proc/self/maps");
  const struct mallinfo2 heap = ::mallinfo2();
  std::cout << R"({"threads": )" << entries_in("/proc/self/task") << R"(, "descriptors": )"
            << entries_in("/proc/self/fd") << R"(, "mappings": )"
            << std::count(std::istreambuf_iterator<char>(maps), {}, '\n') << R"(, "heap_bytes": )"
            << heap.uordblks + heap.hblkhd << "}\n";
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  torch::nn::Linear model(4, 1);
  torch::optim::SGD optimizer(model->parameters(), 0.01);
  for (int cycle = 1; cycle <= 1000; ++cycle) {
    std::filesystem::remove_all(arguments[1]);
    stepscope::Capture capture(arguments[1]);
    capture.watch(*model, optimizer);
    optimizer.zero_grad();
    stepscope::Capture::backward(capture.call(*model, torch::randn({8, 4})).square().mean());
    capture.optimize(optimizer);
    capture.step();
    capture.stop();
    if (cycle == 100 || cycle == 1000) say_what_is_held();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
