// The one writer: takes records on one thread and hands out snapshots.
#pragma once

#include <cstddef>
#include <memory>

#include "model/format/record_sink.h"
#include "model/store/snapshot.h"

namespace stepscope {

class Store final : public RecordSink {
 public:
  Store();
  ~Store() override;

  void add(StreamId stream, Definitions definitions) override;
  void add(StreamId stream, Summary summary) override;
  void add(StreamId stream, Detail detail) override;
  void add(Repair repair) override;
  void add_tensors(StreamId stream, TensorBatch&& batch) override;
  void add_history(StreamId stream, CompactedHistory&& history) override;

  // For the steps of all processes together. Beyond it, the oldest are compacted.
  static constexpr std::size_t kDefaultHistoryBytes = std::size_t{512} << 20;
  void set_history_budget(std::size_t bytes);

  void add_placed(StreamId stream, Detail&& detail, const DetailPlace& place) override;
  void add_page(StreamId stream, const IndexedPage& page, const DetailPlace& place) override;
  void add_evicted(StreamId stream, const EvictedDetail& evicted) override;

  // With more detail than this in all, processes are paged: see paging.h. Set it before any comes.
  void set_detail_budget(std::size_t bytes);
  std::size_t detail_budget_bytes() const override;

  // The same pointer as before if nothing was added. Cheap enough to call 30 times a second.
  SnapshotPtr snapshot();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace stepscope
