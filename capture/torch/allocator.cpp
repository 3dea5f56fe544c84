// Wraps the CPU allocator. Only the deleter changes, so sizes, addresses and alignment stay what they were.
#include <c10/core/CPUAllocator.h>

#include "capture/torch/observers.h"

namespace stepscope::shim {
namespace {

c10::DeleterFnPtr real_deleter = nullptr;

void observed_deleter(void* address) {
  ss_freeing(address);  // First: once it is free, another thread may be given the same address.
  real_deleter(address);
}

class ObservedAllocator final : public c10::Allocator {
 public:
  explicit ObservedAllocator(c10::Allocator& real) : real_(real) {}

  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr pointer = real_.allocate(bytes);
    if (pointer.get_context() != nullptr &&
        pointer.compare_exchange_deleter(real_deleter, observed_deleter)) {
      ss_allocated(pointer.get_context(), bytes);
    }
    return pointer;
  }

  c10::DeleterFnPtr raw_deleter() const override { return observed_deleter; }
  bool is_simple_data_ptr(const c10::DataPtr& pointer) const override {
    return real_.is_simple_data_ptr(pointer);
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    real_.copy_data(to, from, bytes);
  }

 private:
  c10::Allocator& real_;
};

}  // namespace

void observe_allocations() {
  c10::Allocator& real = *c10::GetCPUAllocator();
  real_deleter = real.raw_deleter();
  // Never freed: storages point to it until the process ends.
  if (real_deleter != nullptr) c10::SetCPUAllocator(new ObservedAllocator(real));
}

}  // namespace stepscope::shim
