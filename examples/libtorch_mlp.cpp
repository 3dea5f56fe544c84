// Trains a small classifier in plain libtorch under capture:  stepscope run -- libtorch_mlp [STEPS]
#include <stepscope/capture.h>
#include <torch/nn/functional/loss.h>
#include <torch/nn/modules/linear.h>
#include <torch/utils.h>

#include <iostream>
#include <string>

struct Classifier : torch::nn::Module {
  // Each submodule that goes through call() gets its own times and its own bar on the timeline.
  torch::Tensor forward(const stepscope::Capture& capture, const torch::Tensor& features) {
    return capture.call(*out, capture.call(*hidden, features).relu());
  }

  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(16, 32));
  torch::nn::Linear out = register_module("out", torch::nn::Linear(32, 4));
};

void train(int steps) {
  stepscope::Capture capture;
  torch::manual_seed(0);
  Classifier model;
  torch::optim::Adam optimizer(model.parameters(), 1e-2);
  capture.watch(model, optimizer);

  for (int step = 0; step < steps; ++step) {
    torch::Tensor features;
    torch::Tensor labels;
    {
      const auto span = capture.span("make batch");
      features = torch::randn({64, 16});
      labels = features.narrow(1, 0, 4).argmax(1);
    }
    optimizer.zero_grad();
    const torch::Tensor scores = capture.call(model, capture, features);
    const torch::Tensor loss = torch::nn::functional::cross_entropy(scores, labels);
    capture.backward(loss);
    capture.optimize(optimizer);
    capture.log("accuracy", scores.argmax(1).eq(labels).to(torch::kFloat).mean().item<double>());
    capture.step();
  }
  std::cout << "last gradient norm of out.weight: " << model.out->weight.grad().norm().item<double>() << '\n';
}

int main(int argc, char** argv) {
  try {
    train(argc > 1 ? std::stoi(argv[1]) : 200);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
