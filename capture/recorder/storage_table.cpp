#include "capture/recorder/storage_table.h"

#include <mutex>
#include <utility>

namespace stepscope {

StorageId StorageTable::identify(ss_storage* storage) {
  if (storage == nullptr) return StorageId::None;
  std::unique_lock lock(lock_);
  if (closed_) return StorageId::None;
  const auto& entries = ids_.entries();
  if (const auto known = entries.find(storage); known != entries.end()) return known->second;

  torch_.retain_storage(storage);
  const auto id = StorageId(++last_id_);
  ids_.insert(storage, id);

  // Most storages die at once. Letting go of them early keeps malloc on its fast path.
  ss_storage* dead = nullptr;
  const auto earlier = entries.find(std::exchange(recent_[last_id_ % recent_.size()], storage));
  if (earlier != entries.end() && torch_.storage_expired(earlier->first)) {
    dead = earlier->first;
    swept_.push_back(earlier->second);
    ids_.erase(earlier);
  }
  const std::vector<ss_storage*> other_dead =
      entries.size() >= sweep_at_size_ ? sweep() : std::vector<ss_storage*>();
  lock.unlock();  // Releasing runs torch's destructors.
  if (dead != nullptr) torch_.release_storage(dead);
  for (ss_storage* each : other_dead) torch_.release_storage(each);
  return id;
}

std::vector<ss_storage*> StorageTable::sweep() {
  std::vector<ss_storage*> dead;
  for (auto entry = ids_.entries().begin(); entry != ids_.entries().end();) {
    if (!torch_.storage_expired(entry->first)) {
      ++entry;
      continue;
    }
    dead.push_back(entry->first);
    swept_.push_back(entry->second);
    entry = ids_.erase(entry);
  }
  sweep_at_size_ =
      (2 * ids_.entries().size()) + kSweepSlack;  // Keeps the cost for each new storage constant.
  return dead;
}

std::vector<StorageId> StorageTable::take_swept() {
  const std::lock_guard lock(lock_);
  return std::exchange(swept_, {});
}

std::size_t StorageTable::size() {
  const std::lock_guard lock(lock_);
  return ids_.entries().size();
}

void StorageTable::close() {
  std::unique_lock lock(lock_);
  closed_ = true;
  const auto ids = std::exchange(ids_, {});
  lock.unlock();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the order does not matter.
  for (const auto& entry : ids.entries()) torch_.release_storage(entry.first);
}

}  // namespace stepscope
