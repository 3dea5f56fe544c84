// Which tensor, and which copy of it, is most worth showing.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "model/store/snapshot.h"
#include "model/store/tensor_shelf.h"

namespace stepscope {

std::vector<TensorCopyPtr> kept_copies(const Process& process, const BindingKey& tensor);  // In time order.
std::int64_t step_of_copy(const Process& process, const CopyHead& head);  // May be the step still open.
std::string step_text_of_copy(const Process& process,
                              const CopyHead& head);  // "step 12", "one of steps 64-127"

// Its gradient unless it is a buffer, its value, and its optimizer state.
std::vector<BindingKey> tensors_of_parameter(const Process& process, ParameterId parameter);
// The value or state with that ID, or else the gradient, whose ID changes from step to step. For a parameter
// that needs no gradient, the value.
BindingKey tensor_meant(const Process& process, ParameterId parameter, TensorId tensor = TensorId::None);

// One of that step, if there is any; otherwise the nearest, or the latest, of those that hold the most.
TensorCopyPtr best_copy(const Process& process, const std::vector<TensorCopyPtr>& copies,
                        std::optional<std::int64_t> step);

struct TellingTensor {
  BindingKey tensor;
  CopyId offender{};  // The copy to show, if it was chosen for its NaN or Inf.
};

// Within the module, or anywhere: the first copy with NaN or Inf, or else the largest gradient of a matrix.
// Unless `can_fetch`, those that have a copy come first. Looks at every copy: keep it off the GUI thread.
std::optional<TellingTensor> telling_tensor(const Process& process, ModuleId within, bool can_fetch,
                                            const std::stop_token& stop = {});

}  // namespace stepscope
