// Operators registered in both of the ways that C++ extensions use. test_operators.py loads this.
#include <ATen/core/Tensor.h>
#include <ATen/core/op_registration/op_registration.h>
#include <torch/library.h>

namespace {

at::Tensor twice(const at::Tensor& input) { return input.add(input); }
at::Tensor column_sums(const at::Tensor& input) { return input.sum(0); }

const auto legacy_registration = c10::RegisterOperators().op("legacy::column_sums", &column_sums);

}  // namespace

TORCH_LIBRARY(extension, library) { library.def("twice", twice); }
