#include "model/analysis/memory/block_ledger.h"

#include <algorithm>
#include <tuple>

namespace stepscope {
namespace {

// How many steps a query may have to read to find every live block.
constexpr std::size_t kLongestChain = 64;

bool chain_is_full(const StepMemory* step) {
  std::size_t length = 0;
  for (; step != nullptr; step = step->earlier.get()) ++length;
  return length >= kLongestChain;
}

void add_block(StepMemory& memory, MemoryBlock block) {
  const std::int64_t allocated_ns = block.allocated_ns.value_or(kAllTime.begin_ns);
  const std::int64_t freed_ns = block.freed_ns.value_or(kAllTime.end_ns);
  if (allocated_ns > memory.time.end_ns) return;
  if (freed_ns > memory.time.end_ns) block.freed_ns.reset();
  if (freed_ns > memory.time.begin_ns) {
    if (allocated_ns <= memory.time.begin_ns) {
      memory.at_begin[block.category] += block.bytes;
    } else {
      memory.changes.push_back({allocated_ns, block.bytes, block.category, false});
    }
    if (block.freed_ns) memory.changes.push_back({freed_ns, block.bytes, block.category, true});
  }
  memory.blocks.push_back(block);
}

void find_peaks(StepMemory& memory) {
  CategoryBytes bytes = memory.peak_by_category = memory.at_begin;
  memory.peak = {memory.time.begin_ns, bytes};
  const std::vector<MemoryChange>& changes = memory.changes;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    changes[i].apply_to(bytes);
    if (i + 1 < changes.size() && changes[i + 1].time_ns == changes[i].time_ns) continue;
    memory.peak_by_category.raise_to(bytes);
    if (bytes.total() > memory.peak.bytes.total()) memory.peak = {changes[i].time_ns, bytes};
  }
}

}  // namespace

BlockLedger::BlockLedger(const StepMemory* previous) {
  if (previous == nullptr) return;
  for (const MemoryBlock& block : previous->alive_at(previous->time.end_ns)) {
    if (block.unseen()) continue;
    live_[block.allocation] = {block};
    untouched_bytes_[block.category] += block.bytes;
  }
}

bool BlockLedger::book(const std::vector<AllocationEvent>& events, bool follows_on,
                       const OuterOperators& operators) {
  bool consistent = true;
  for (const AllocationEvent& event : events) {
    if (event.id == AllocationId::None) continue;
    if (follows_on && event.kind == AllocationKind::LiveAtDetailStart && live_.contains(event.id)) continue;
    LedgerEntry* known = touch(event.id);
    LedgerEntry& entry = known != nullptr ? *known : add(event);
    MemoryBlock& block = entry.block;
    if (event.kind == AllocationKind::Freed) {
      // Another thread may free a block between the start of detail and the listing.
      consistent = consistent && (known != nullptr || !follows_on);
      if (!block.freed_ns) block.freed_ns = event.time_ns;
    } else if (event.kind == AllocationKind::Allocated && !block.allocated_ns && !block.freed_ns) {
      block.allocated_ns = event.time_ns;
      entry.made_by = operators.running_at(event);
      if (entry.made_by != nullptr) block.maker = entry.made_by->site;
      block.module = block.maker.module;
    }
  }
  if (!follows_on) forget_untouched();
  return consistent;
}

void BlockLedger::forget_untouched() {
  std::erase_if(live_, [](const auto& entry) { return !entry.second.touched; });
  untouched_bytes_ = {};
}

LedgerEntry& BlockLedger::add(const AllocationEvent& event) {
  LedgerEntry& entry = live_[event.id] = {{.allocation = event.id, .bytes = event.bytes}, nullptr, true};
  return *touched_.emplace_back(&entry);
}

LedgerEntry* BlockLedger::touch(AllocationId allocation) {
  const auto found = live_.find(allocation);
  if (found == live_.end()) return nullptr;
  LedgerEntry& entry = found->second;
  if (!std::exchange(entry.touched, true)) {
    untouched_bytes_[entry.block.category] -= entry.block.bytes;
    touched_.push_back(&entry);
  }
  return &entry;
}

LedgerEntry* BlockLedger::touch(const TensorUse& use) {
  if (use.storage == StorageId::None || use.storage_bytes == 0) return nullptr;
  LedgerEntry* entry = use.allocation != AllocationId::None ? touch(use.allocation) : nullptr;
  if (entry == nullptr) entry = &unseen_[use.storage];
  MemoryBlock& block = entry->block;
  if (block.unseen()) block.bytes = use.storage_bytes;
  if (block.storage == StorageId::None) {
    std::tie(block.storage, block.tensor, block.spec) = std::tie(use.storage, use.tensor, use.spec);
  }
  const LedgerEntry*& latest = by_storage_[use.storage];
  if (latest == nullptr || latest->block.allocation < block.allocation) latest = entry;
  return entry;
}

void BlockLedger::publish(StepMemory& memory, const StepMemoryPtr& previous) const {
  memory.at_begin = untouched_bytes_;
  for (const MemoryBlock& block : memory.unseen_cpu_blocks) memory.at_begin[block.category] += block.bytes;
  const bool shares = live_.size() > 2 * touched_.size() && !chain_is_full(previous.get());
  memory.blocks.reserve(shares ? touched_.size() : live_.size());
  for (const LedgerEntry* entry : touched_) add_block(memory, entry->block);
  if (shares) {
    memory.earlier = previous;
  } else {
    for (const auto& [allocation, entry] : live_) {
      if (!entry.touched) memory.blocks.push_back(entry.block);
    }
  }
  std::ranges::sort(memory.blocks, {}, &MemoryBlock::allocation);
  std::ranges::sort(memory.changes, {},
                    [](const MemoryChange& change) { return std::pair(change.time_ns, change.freed); });
  find_peaks(memory);

  memory.storage_categories.reserve(by_storage_.size());
  for (const auto& [storage, entry] : by_storage_)
    memory.storage_categories.emplace_back(storage, entry->block.category);
  std::ranges::sort(memory.storage_categories);
}

void BlockLedger::close_step() {
  for (LedgerEntry* entry : std::exchange(touched_, {})) {
    if (entry->block.freed_ns) {
      live_.erase(AllocationId{entry->block.allocation});
    } else {
      entry->made_by = nullptr;
      entry->touched = false;
      untouched_bytes_[entry->block.category] += entry->block.bytes;
    }
  }
  unseen_.clear();
  by_storage_.clear();
}

}  // namespace stepscope
