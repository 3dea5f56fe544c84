// A training loop that is not changed for capture at all, not even by step(). test_api.py runs it.
#include <stepscope/capture.h>
#include <torch/nn/modules/linear.h>

#include <iostream>

int main() try {
  torch::nn::Linear model(4, 1);
  torch::optim::SGD optimizer(model->parameters(), 0.01);
  stepscope::Capture capture;
  capture.watch(*model, optimizer);
  for (int step = 0; step < 120; ++step) {
    optimizer.zero_grad();
    model(torch::randn({8, 4})).square().mean().backward();
    std::cout << model->weight.grad().norm().item<double>() << '\n';
    optimizer.step();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
