#include "capture/recorder/storage_table.h"

#include <utility>

namespace stepscope {

StorageId StorageTable::identify(ss_storage* storage) {
  if (storage == nullptr) return StorageId::None;
  std::unique_lock lock(mutex_);
  if (closed_) return StorageId::None;
  const auto [entry, is_new] = ids_.try_emplace(storage);
  if (!is_new) return entry->second;

  torch_.retain_storage(storage);
  const StorageId id = entry->second = StorageId(++last_id_);
  if (ids_.size() >= sweep_at_size_) {
    const std::vector<ss_storage*> dead = sweep();
    lock.unlock();  // Releasing runs torch's destructors.
    for (ss_storage* each : dead) torch_.release_storage(each);
  }
  return id;
}

std::vector<ss_storage*> StorageTable::sweep() {
  std::vector<ss_storage*> dead;
  std::erase_if(ids_, [&](const auto& entry) {
    if (!torch_.storage_expired(entry.first)) return false;
    dead.push_back(entry.first);
    swept_.push_back(entry.second);
    return true;
  });
  sweep_at_size_ = (2 * ids_.size()) + kSweepSlack;  // Keeps the cost for each new storage constant.
  return dead;
}

std::vector<StorageId> StorageTable::take_swept() {
  const std::lock_guard lock(mutex_);
  return std::exchange(swept_, {});
}

std::size_t StorageTable::size() {
  const std::lock_guard lock(mutex_);
  return ids_.size();
}

void StorageTable::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto ids = std::exchange(ids_, {});
  lock.unlock();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the order does not matter.
  for (const auto& entry : ids) torch_.release_storage(entry.first);
}

}  // namespace stepscope
