// The part of the C ABI for allocations. In a light step the shim settles most of them in the nursery
// instead.
#include "capture/recorder/abi.h"
#include "capture/recorder/current.h"
#include "capture/recorder/nursery.h"

using namespace stepscope;

constinit NurseryLink ss_nursery_link;

void ss_allocated(const void* address, size_t bytes) {
  while_recording([&](ThreadContext& context) {
    EventLog& log = context.recorder->log;
    const Allocation allocation = context.began_recording ? log.allocations.add_as_owner(address, bytes)
                                                          : log.allocations.add(address, bytes);
    if (!log.detailed) return context.writer->scan.note_unseen_operators();
    context.writer->write_allocation(allocation, AllocationKind::Allocated);
  });
}

void ss_freeing(const void* address) {
  without_exceptions([&] {
    ThreadContext* context = thread_context();
    if (context == nullptr) {
      if (const auto recorder = current_recorder()) recorder->log.allocations.remove(address);
      return;
    }
    EventLog& log = context->recorder->log;
    const auto allocation =
        context->began_recording ? log.allocations.remove_as_owner(address) : log.allocations.remove(address);
    if (allocation && log.detailed) context->writer->write_allocation(*allocation, AllocationKind::Freed);
  });
}
