// A queue of events from one training thread to the drain thread, in blocks from a bounded pool.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "capture/recorder/events.h"

namespace stepscope {

struct Block {
  explicit Block(std::size_t capacity);
  const std::size_t capacity_bytes;
  const std::unique_ptr<std::byte[]> bytes;
  std::atomic<std::size_t> published_bytes{0};
  std::atomic<Block*> next{nullptr};  // Set once the writer has left this block.
};

// Ends may use a reserve that beginnings may not, so that a span which was begun can also be ended.
enum class Priority : bool { Normal, Reserve };

class BlockPool {
 public:
  static constexpr std::size_t kBlockBytes = 64 << 10;

  explicit BlockPool(std::size_t limit_bytes) : limit_bytes_(limit_bytes) {}
  Block* take(std::size_t at_least_bytes, Priority priority);  // Null at the limit.
  void give_back(Block* block);
  void release_spare_blocks();

 private:
  const std::size_t limit_bytes_;
  std::mutex mutex_;
  std::size_t taken_bytes_ = 0;
  std::vector<std::unique_ptr<Block>> spare_;
};

class EventBuffer {
 public:
  explicit EventBuffer(BlockPool& pool);
  ~EventBuffer();
  EventBuffer(const EventBuffer&) = delete;
  EventBuffer& operator=(const EventBuffer&) = delete;

  // The writer's side. Null when the pool is used up; otherwise commit() must follow.
  std::byte* reserve(std::size_t size_bytes, Priority priority) {
    const bool fits = written_bytes_ + size_bytes <= tail_->capacity_bytes && tail_needs_ <= priority;
    if (!fits && !grow(size_bytes, priority)) return nullptr;
    return tail_->bytes.get() + written_bytes_;
  }
  void commit(std::size_t size_bytes) {
    written_bytes_ += size_bytes;
    tail_->published_bytes.store(written_bytes_, std::memory_order_release);
  }

  // The reader's side. Null when there is nothing to read.
  const EventHeader* front() {
    if (read_bytes_ == readable_bytes_ && !look_for_more()) return nullptr;
    return reinterpret_cast<const EventHeader*>(head_->bytes.get() + read_bytes_);
  }
  void pop(const EventHeader& event) { read_bytes_ += event.size_bytes; }

 private:
  bool grow(std::size_t size_bytes, Priority priority);
  bool look_for_more();

  static constexpr std::size_t kCacheLineBytes = 64;
  BlockPool& pool_;
  Block first_{0};  // So that a thread which writes nothing takes nothing.
  alignas(kCacheLineBytes) Block* tail_ = &first_;
  std::size_t written_bytes_ = 0;
  Priority tail_needs_ = Priority::Normal;  // A block from the reserve is kept for ends.
  alignas(kCacheLineBytes) Block* head_ = &first_;
  std::size_t read_bytes_ = 0;
  std::size_t readable_bytes_ = 0;
};

}  // namespace stepscope
