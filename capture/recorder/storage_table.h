// Gives each storage an ID that is never reused, although addresses are. Any thread.
#pragma once

#include <array>
#include <vector>

#include "capture/recorder/abi.h"
#include "capture/recorder/address_map.h"
#include "model/format/ids.h"

namespace stepscope {

// Holds a weak reference to each storage, which pins its address but not its bytes, and sweeps out the dead.
class StorageTable {
 public:
  explicit StorageTable(const ss_torch& torch) : torch_(torch) {}

  StorageId identify(ss_storage* storage);
  std::vector<StorageId> take_swept();  // No event written after this call uses them.
  std::size_t size();
  void close();  // Releases every reference and takes no more.

 private:
  std::vector<ss_storage*> sweep();

  static constexpr std::size_t kSweepSlack = 256;
  const ss_torch& torch_;
  SpinLock lock_;
  AddressMap<ss_storage*, StorageId> ids_;
  std::array<ss_storage*, 4> recent_{};
  std::vector<StorageId> swept_;
  std::uint64_t last_id_ = 0;
  std::size_t sweep_at_size_ = kSweepSlack;
  bool closed_ = false;
};

}  // namespace stepscope
