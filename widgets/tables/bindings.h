// Which tensors a parameter had, and which hyperparameters a group had, at the moment that is shown.
#pragma once

#include <QString>

#include <cstdint>
#include <vector>

#include "widgets/tables/table.h"

namespace stepscope {

// The end of the selected step, or else the end of the recording.
std::int64_t shown_time_ns(const ViewState& state);

// Its value, its gradient and then its optimizer state, as last seen in a detailed step.
std::vector<Binding> bindings_of(const History& history, ParameterId parameter, std::int64_t time_ns);

QString binding_name(const Catalog& catalog, const Binding& binding);  // "value", "grad", "exp_avg"

// The learning rate first, then by name.
std::vector<HyperparameterKey> hyperparameters_of(const Process& process, OptimizerId optimizer,
                                                  std::uint32_t group);

}  // namespace stepscope
