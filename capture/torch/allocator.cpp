// Wraps the CPU allocator. Only the deleter changes, so sizes, addresses and alignment stay what they were.
#include "capture/torch/allocator.h"

#include <c10/core/CPUAllocator.h>

#include <atomic>

#include "capture/recorder/nursery.h"
#include "capture/torch/observers.h"

namespace stepscope::shim {
namespace {

c10::DeleterFnPtr real_deleter = nullptr;
std::atomic<bool> reports_all{false};

[[gnu::always_inline]] inline Nursery* open_nursery() {
  return reports_all.load(std::memory_order_acquire) ? nullptr : ss_nursery_link.of_this_thread();
}

void observed_deleter(void* address) {
  // First: once it is free, another thread may be given the same address.
  Nursery* nursery = open_nursery();
  if (nursery == nullptr || !nursery->try_remove(address)) [[unlikely]]
    ss_freeing(address);
  real_deleter(address);
}

class ObservedAllocator final : public c10::Allocator {
 public:
  explicit ObservedAllocator(c10::Allocator& real) : real_(real) {}

  c10::DataPtr allocate(std::size_t bytes) override {
    c10::DataPtr pointer = real_.allocate(bytes);
    const void* address = pointer.get_context();
    if (address == nullptr || !pointer.compare_exchange_deleter(real_deleter, observed_deleter)) [[unlikely]]
      return pointer;
    Nursery* nursery = open_nursery();
    if (nursery != nullptr && nursery->try_add(address, bytes)) [[likely]] {
      nursery->has_unreported = true;
    } else {
      ss_allocated(address, bytes);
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

void report_every_allocation(bool on) { reports_all = on; }

void observe_allocations() { ss_shim_observe_allocations(true); }

}  // namespace stepscope::shim

// An allocator that someone else has installed since is left in place.
void ss_shim_observe_allocations(bool on) {
  using namespace stepscope::shim;
  static c10::Allocator* const real = c10::GetCPUAllocator();
  // Never freed: storages point to it until the process ends.
  static c10::Allocator* const observed = [] {
    real_deleter = real->raw_deleter();
    return real_deleter != nullptr ? new ObservedAllocator(*real) : real;
  }();
  if (c10::GetCPUAllocator() == (on ? real : observed)) c10::SetCPUAllocator(on ? observed : real);
}
