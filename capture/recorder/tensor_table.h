// Gives tensors their IDs: one for each storage, offset and spec. Also finds their allocations.
// Drain thread only.
#pragma once

#include <map>
#include <span>
#include <utility>

#include "capture/recorder/address_map.h"
#include "capture/recorder/definition_table.h"
#include "capture/recorder/events.h"

namespace stepscope {

class TensorTable {
 public:
  explicit TensorTable(DefinitionTable& definitions) : definitions_(definitions) {}

  TensorUse identify(const RawTensor& tensor);
  void follow(const RawAllocationEvent& event);
  std::size_t size() const { return size_; }
  void forget(std::span<const StorageId> storages);

 private:
  using View = std::pair<std::int64_t, SpecId>;
  // Most storages are only ever seen whole.
  struct Views {
    View first;
    TensorId first_id{};
    std::map<View, TensorId> others;
  };

  SpecId spec_of(const RawTensor& tensor);

  DefinitionTable& definitions_;
  TextMap<SpecId> specs_;  // Spares the shared table's lock.
  AddressMap<StorageId, Views> storages_;
  AddressMap<const void*, AllocationId> allocations_;
  std::size_t size_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace stepscope
