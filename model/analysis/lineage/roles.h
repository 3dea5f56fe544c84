// Which tensors of a step are parameters, gradients and optimizer state.
#pragma once

#include <deque>
#include <unordered_map>

#include "model/analysis/lineage/graph.h"

namespace stepscope {

class Roles {
 public:
  Roles(const History& history, TimeRange step);

  // Those bound at the step's end, which get a node even if no operator used them.
  const std::deque<TensorUse>& bound_tensors() const { return bound_; }
  ParameterId parameter_with_value(TensorId tensor) const;

  void add_gradient(TensorId tensor, ParameterId parameter);
  void apply(const Catalog& catalog, LineageNode& node) const;

 private:
  std::unordered_map<TensorId, BindingKey> keys_;
  std::deque<TensorUse> bound_;
};

}  // namespace stepscope
