// A training loop that is not changed for capture at all, not even by step(). test_api.py runs it.
// With "worker", backward runs on a thread like the one that autograd has for each GPU.
// With "pause SIZE", the capture has that size limit, and leaves out steps 10 to 29.
#include <c10/core/thread_pool.h>
#include <c10/util/thread_name.h>
#include <stepscope/capture.h>
#include <torch/nn/modules/linear.h>

#include <iostream>
#include <string>

int main(int count, char** arguments) try {
  const std::string mode = count > 1 ? arguments[1] : "";
  c10::ThreadPool worker(1, -1, [] { c10::setThreadName("pt_autograd_0"); });
  torch::nn::Linear model(4, 1);
  torch::optim::SGD optimizer(model->parameters(), 0.01);
  stepscope::CaptureOptions options;
  if (count > 2) options.max_size = arguments[2];
  stepscope::Capture capture(options);
  capture.watch(*model, optimizer);
  for (int step = 0; step < 120; ++step) {
    if (mode == "pause" && step == 10) stepscope::Capture::pause();
    if (mode == "pause" && step == 30) stepscope::Capture::resume();
    optimizer.zero_grad();
    if (mode != "worker") {
      model(torch::randn({8, 4})).square().mean().backward();
    } else {
      const torch::Tensor loss = capture.call(*model, torch::randn({8, 4})).square().mean();
      worker.run([&] { loss.backward(); });
      worker.waitWorkComplete();
    }
    std::cout << model->weight.grad().norm().item<double>() << '\n';
    optimizer.step();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
