// One spelling for the names that differ between platforms. Every producer of records goes through here.
#pragma once

#include <string>
#include <string_view>

namespace stepscope {

inline constexpr std::string_view kAccumulateGradName = "torch::autograd::AccumulateGrad";
inline constexpr std::string_view kBackwardWrapperPrefix = "autograd::engine::evaluate_function: ";

// Removes the `struct ` and `class ` that MSVC writes before the type names of backward nodes.
std::string canonical_operator_name(std::string_view name);

}  // namespace stepscope
