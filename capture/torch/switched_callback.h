#pragma once

#include <ATen/record_function.h>

namespace stepscope::shim {

// Registered once and never removed, since ends still arrive after a removal. Costs nothing while off.
class SwitchedCallback {
 public:
  explicit SwitchedCallback(at::RecordFunctionCallback callback) : handle_(at::addGlobalCallback(callback)) {}

  void set(bool on) const;

 private:
  at::CallbackHandle handle_;
};

}  // namespace stepscope::shim
