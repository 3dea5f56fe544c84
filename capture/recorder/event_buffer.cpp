#include "capture/recorder/event_buffer.h"

#include <algorithm>
#include <utility>

namespace stepscope {

Block::Block(std::size_t capacity)
    : capacity_bytes(capacity), bytes(std::make_unique_for_overwrite<std::byte[]>(capacity)) {}

Block* BlockPool::take(std::size_t at_least_bytes, Priority priority) {
  const std::size_t capacity = std::max(at_least_bytes, kBlockBytes);
  const std::size_t limit = priority == Priority::Reserve ? limit_bytes_ : limit_bytes_ - (limit_bytes_ / 8);
  {
    const std::lock_guard lock(mutex_);
    if (taken_bytes_ + capacity > limit) return nullptr;
    taken_bytes_ += capacity;
    if (capacity == kBlockBytes && !spare_.empty()) {
      Block* block = spare_.back().release();
      spare_.pop_back();
      return block;
    }
  }
  return new Block(capacity);
}

void BlockPool::give_back(Block* block) {
  std::unique_ptr<Block> owned(block);
  block->published_bytes.store(0, std::memory_order_relaxed);
  block->next.store(nullptr, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  taken_bytes_ -= block->capacity_bytes;
  if (block->capacity_bytes == kBlockBytes) spare_.push_back(std::move(owned));
}

void BlockPool::release_spare_blocks() {
  const std::lock_guard lock(mutex_);
  spare_.clear();
}

EventBuffer::EventBuffer(BlockPool& pool) : pool_(pool) {}

EventBuffer::~EventBuffer() {
  for (Block* block = head_; block != nullptr;) {
    Block* next = block->next.load();
    if (block != &first_) pool_.give_back(block);
    block = next;
  }
}

bool EventBuffer::grow(std::size_t size_bytes, Priority priority) {
  Block* ordinary = pool_.take(size_bytes, Priority::Normal);
  Block* block = ordinary || priority == Priority::Normal ? ordinary : pool_.take(size_bytes, priority);
  if (block == nullptr) return false;
  tail_needs_ = ordinary ? Priority::Normal : Priority::Reserve;
  std::exchange(tail_, block)->next.store(block, std::memory_order_release);
  written_bytes_ = 0;
  return true;
}

bool EventBuffer::look_for_more() {
  while (true) {
    // In this order: once there is a next block, this one's size is final.
    Block* next = head_->next.load(std::memory_order_acquire);
    readable_bytes_ = head_->published_bytes.load(std::memory_order_acquire);
    if (read_bytes_ < readable_bytes_) return true;
    if (next == nullptr) return false;
    if (head_ != &first_) pool_.give_back(head_);
    head_ = next;
    read_bytes_ = 0;
  }
}

}  // namespace stepscope
