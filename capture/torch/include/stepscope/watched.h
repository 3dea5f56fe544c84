// The modules and optimizers that a C++ program has asked Capture to watch. Not for direct use.
#pragma once

#include <torch/nn/module.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <array>
#include <charconv>
#include <cmath>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "capture/recorder/abi.h"

namespace stepscope::detail {

inline const ss_tensor* as_tensor(const at::Tensor& tensor) {
  return reinterpret_cast<const ss_tensor*>(tensor.unsafeGetTensorImpl());
}

// "torch::nn::LinearImpl" is "Linear".
inline std::string short_class_name(std::string name) {
  if (const auto scope = name.rfind("::", name.find('<')); scope != std::string::npos)
    name.erase(0, scope + 2);
  if (name.size() > 4 && name.compare(name.size() - 4, 4, "Impl") == 0) name.resize(name.size() - 4);
  return name;
}

inline std::string json_number(double value) {
  std::array<char, 32> text{};
  if (!std::isfinite(value)) return "null";
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

// Holds tensors weakly, so a model that goes out of scope is freed as usual.
class Watched {
 public:
  void add(const torch::nn::Module& root, std::string name) {
    if (name.empty()) name = short_class_name(root.name());
    if (const int count = ++model_counts_[name]; count > 1) name += "#" + std::to_string(count);
    std::map<const torch::nn::Module*, std::uint32_t> ids;
    add_module(root, 0, name, "", ids);
    for (const auto& [module, id] : ids) module_ids_[module] = id;
  }

  // Reads its groups anew, and returns its ID.
  std::uint32_t add(const torch::optim::Optimizer& optimizer) {
    std::uint32_t& id = optimizer_ids_[&optimizer];
    if (id == 0)
      id = ss_define_optimizer(0, short_class_name(c10::demangle(typeid(optimizer).name())).c_str(), "");
    drop_slots(id);
    for (std::uint32_t group = 0; group < optimizer.param_groups().size(); ++group) {
      for (const at::Tensor& parameter : optimizer.param_groups()[group].params()) {
        hold(parameter, "", {.owner = id, .group = group, .role = SS_OPTIMIZED});
      }
      send_hyperparameters(id, group, optimizer.param_groups()[group].options());
    }
    return id;
  }

  void remove(const torch::optim::Optimizer& optimizer) {
    const auto entry = optimizer_ids_.extract(&optimizer);
    if (entry.empty()) return;
    drop_slots(entry.mapped());
    ss_retire_optimizer(entry.mapped());
  }

  std::uint32_t id_of(const torch::nn::Module& module) const {
    const auto id = module_ids_.find(&module);
    return id == module_ids_.end() ? 0 : id->second;
  }

  std::vector<const torch::optim::Optimizer*> optimizers() const {
    std::vector<const torch::optim::Optimizer*> all;
    all.reserve(optimizer_ids_.size());
    for (const auto& entry : optimizer_ids_) all.push_back(entry.first);
    return all;
  }

  void send_state(const torch::optim::Optimizer& optimizer) const {
    namespace optim = torch::optim;
    if (!ss_detailed()) return;
    for (const auto& entry : optimizer.state()) {
      const auto send = [&](const char* name, const at::Tensor& tensor) {
        if (tensor.defined())
          ss_optimizer_state(optimizer_ids_.at(&optimizer), entry.first, name, as_tensor(tensor));
      };
      const auto send_moments = [&](const auto* adam) {
        if (adam == nullptr) return;
        send("exp_avg", adam->exp_avg());
        send("exp_avg_sq", adam->exp_avg_sq());
        send("max_exp_avg_sq", adam->max_exp_avg_sq());
      };
      const optim::OptimizerParamState* state = entry.second.get();
      send_moments(dynamic_cast<const optim::AdamParamState*>(state));
      send_moments(dynamic_cast<const optim::AdamWParamState*>(state));
      if (const auto* sgd = dynamic_cast<const optim::SGDParamState*>(state)) {
        send("momentum_buffer", sgd->momentum_buffer());
      } else if (const auto* rmsprop = dynamic_cast<const optim::RMSpropParamState*>(state)) {
        send("square_avg", rmsprop->square_avg());
        send("momentum_buffer", rmsprop->momentum_buffer());
        send("grad_avg", rmsprop->grad_avg());
      } else if (const auto* adagrad = dynamic_cast<const optim::AdagradParamState*>(state)) {
        send("sum", adagrad->sum());
      }
    }
  }

  static const ss_slot* list_slots(void* context, std::size_t* count) {
    auto& self = *static_cast<Watched*>(context);
    self.slots_.clear();
    for (const Held& held : self.held_) {
      if (!held.tensor.expired()) {
        self.slots_.push_back(held.slot);
      } else if (held.slot.role != SS_OPTIMIZED) {
        ss_retire_module(held.slot.owner, /*replaced=*/false);
      }
    }
    *count = self.slots_.size();
    return self.slots_.data();
  }

 private:
  struct Held {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    std::string name;
    ss_slot slot;
  };

  void hold(const at::Tensor& tensor, const std::string& name, ss_slot slot) {
    if (!tensor.defined()) return;
    Held& held = held_.emplace_back(Held{decltype(Held::tensor)(tensor.getIntrusivePtr()), name, slot});
    held.slot.handle = held.slot.tensor = as_tensor(tensor);
    if (!name.empty()) held.slot.name = held.name.c_str();
  }

  void drop_slots(std::uint32_t optimizer) {
    held_.remove_if(
        [&](const Held& held) { return held.slot.role == SS_OPTIMIZED && held.slot.owner == optimizer; });
  }

  void add_module(const torch::nn::Module& module, std::uint32_t parent, const std::string& model,
                  const std::string& path, std::map<const torch::nn::Module*, std::uint32_t>& ids) {
    if (ids.contains(&module)) return;
    const std::uint32_t id = ids[&module] =
        ss_define_module(0, parent, model.c_str(), path.c_str(), short_class_name(module.name()).c_str());
    for (const auto& item : module.named_parameters(/*recurse=*/false)) {
      hold(item.value(), item.key(), {.owner = id, .role = SS_PARAMETER});
    }
    for (const auto& item : module.named_buffers(/*recurse=*/false)) {
      hold(item.value(), item.key(), {.owner = id, .role = SS_BUFFER});
    }
    for (const auto& child : module.named_children()) {
      add_module(*child.value(), id, model, path.empty() ? child.key() : path + "." + child.key(), ids);
    }
  }

  static void send_hyperparameters(std::uint32_t id, std::uint32_t group,
                                   const torch::optim::OptimizerOptions& options) {
    namespace optim = torch::optim;
    const auto send = [&](const char* name, double value) {
      ss_hyperparameter(id, group, name, json_number(value).c_str());
    };
    const auto send_common = [&](const auto* known) {
      if (known == nullptr) return false;
      send("lr", known->lr());
      send("weight_decay", known->weight_decay());
      return true;
    };
    const auto send_adam = [&](const auto* adam) {
      if (!send_common(adam)) return;
      const auto [first, second] = adam->betas();
      ss_hyperparameter(id, group, "betas",
                        ("[" + json_number(first) + ", " + json_number(second) + "]").c_str());
      send("eps", adam->eps());
    };
    send_adam(dynamic_cast<const optim::AdamOptions*>(&options));
    send_adam(dynamic_cast<const optim::AdamWOptions*>(&options));
    send_common(dynamic_cast<const optim::RMSpropOptions*>(&options));
    send_common(dynamic_cast<const optim::AdagradOptions*>(&options));
    if (const auto* sgd = dynamic_cast<const optim::SGDOptions*>(&options); send_common(sgd)) {
      send("momentum", sgd->momentum());
    }
  }

  std::list<Held> held_;  // A list, since slots point to the names.
  std::vector<ss_slot> slots_;
  std::map<const torch::nn::Module*, std::uint32_t> module_ids_;
  std::map<const torch::optim::Optimizer*, std::uint32_t> optimizer_ids_;
  std::map<std::string, int> model_counts_;
};

}  // namespace stepscope::detail
