#include "capture/recorder/storage_table.h"

#include <mutex>
#include <utility>

namespace stepscope {

StorageId StorageTable::identify(ss_storage* storage) {
  if (storage == nullptr) return StorageId::None;
  std::unique_lock lock(lock_);
  if (const StorageId* known = ids_.find(storage)) return *known;
  if (closed_) return StorageId::None;

  const auto id = StorageId(++last_id_);
  ids_[storage] = id;
  torch_.retain_storage(storage);

  // Most storages die at once. Letting go of them early keeps malloc on its fast path.
  ss_storage* earlier = std::exchange(recent_[last_id_ % recent_.size()], storage);
  const bool is_dead = earlier != nullptr && torch_.storage_expired(earlier);
  if (is_dead) swept_.push_back(*ids_.take(earlier));
  const std::vector<ss_storage*> other_dead =
      ids_.size() >= sweep_at_size_ ? sweep() : std::vector<ss_storage*>();
  lock.unlock();  // Releasing runs torch's destructors.
  if (is_dead) torch_.release_storage(earlier);
  for (ss_storage* each : other_dead) torch_.release_storage(each);
  return id;
}

std::vector<ss_storage*> StorageTable::sweep() {
  std::vector<ss_storage*> dead;
  dead.reserve(ids_.size());
  ids_.for_each([&](ss_storage* storage, StorageId /*id*/) {
    if (torch_.storage_expired(storage)) dead.push_back(storage);
  });
  for (ss_storage* storage : dead) swept_.push_back(*ids_.take(storage));
  recent_ = {};                                      // Some may be among the dead.
  sweep_at_size_ = (2 * ids_.size()) + kSweepSlack;  // Keeps the cost for each new storage constant.
  return dead;
}

std::vector<StorageId> StorageTable::take_swept() {
  const std::lock_guard lock(lock_);
  return std::exchange(swept_, {});
}

std::size_t StorageTable::size() {
  const std::lock_guard lock(lock_);
  return ids_.size();
}

void StorageTable::close() {
  std::unique_lock lock(lock_);
  closed_ = true;
  const auto ids = std::exchange(ids_, {});
  lock.unlock();
  ids.for_each([&](ss_storage* storage, StorageId /*id*/) { torch_.release_storage(storage); });
}

}  // namespace stepscope
