#include "capture/recorder/tensor_table.h"

namespace stepscope {
namespace {

// A data set in one tensor is sliced anew for ever. Past this, a view seen again may get a second ID.
constexpr std::size_t kMaxViewsOfStorage = 65'536;
constexpr std::size_t kMaxCachedSpecs = 16'384;

}  // namespace

TensorUse TensorTable::identify(const RawTensor& tensor) {
  TensorUse use{.storage = tensor.storage,
                .offset = tensor.offset,
                .spec = spec_of(tensor),
                .position = tensor.position,
                .flags = tensor.flags,
                .storage_bytes = tensor.storage_bytes};
  if (tensor.storage == StorageId::None) return use;

  if (const AllocationId* held = allocations_.find(tensor.storage_address)) use.allocation = *held;

  const View view{use.offset, use.spec};
  Views& views = storages_[tensor.storage];
  if (views.first_id == TensorId::None) views.first = view;
  if (views.others.size() >= kMaxViewsOfStorage) size_ -= std::exchange(views.others, {}).size();
  TensorId& id = views.first == view ? views.first_id : views.others[view];
  if (id == TensorId::None) {
    id = TensorId(++last_id_);
    ++size_;
  }
  use.tensor = id;
  return use;
}

SpecId TensorTable::spec_of(const RawTensor& tensor) {
  if (const auto known = specs_.find(tensor.spec_key()); known != specs_.end()) return known->second;
  if (specs_.size() >= kMaxCachedSpecs) specs_.clear();
  return specs_.emplace(tensor.spec_key(), definitions_.intern(tensor)).first->second;
}

void TensorTable::follow(const RawAllocationEvent& event) {
  if (event.id == AllocationId::None) {
    allocations_ = {};  // Light steps have freed some of them unseen.
  } else if (event.kind == AllocationKind::Freed || event.kind == AllocationKind::DeviceFreed) {
    allocations_.take(event.address);
  } else if (event.address != nullptr) {
    allocations_[event.address] = event.id;
  }
}

void TensorTable::forget(std::span<const StorageId> storages) {
  for (const StorageId storage : storages) {
    if (const auto views = storages_.take(storage)) size_ -= 1 + views->others.size();
  }
}

}  // namespace stepscope
