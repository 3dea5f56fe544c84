// Lets several sources deliver to one sink, each from a thread of its own. A capture and its packed copy hold
// the same streams, which must not be counted twice: a stream is taken from the source that has it first.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "model/format/record_sink.h"

namespace stepscope {

class SharedSink {
 public:
  explicit SharedSink(RecordSink& sink) : sink_(sink) {}

  // What one source delivers to.
  class Inlet final : public RecordSink {
   public:
    Inlet(SharedSink& shared, std::size_t source) : shared_(shared), sink_(shared.sink_), source_(source) {}

    void add(StreamId stream, Definitions definitions) override {
      if (const auto lock = enter(stream)) sink_.add(stream, std::move(definitions));
    }
    void add(StreamId stream, Summary summary) override {
      if (const auto lock = enter(stream)) sink_.add(stream, std::move(summary));
    }
    void add(StreamId stream, Detail detail) override {
      if (const auto lock = enter(stream)) sink_.add(stream, std::move(detail));
    }
    void add(Repair repair) override {
      const auto lock = shared_.lock();
      sink_.add(std::move(repair));
    }
    void add_history(StreamId stream, CompactedHistory&& history) override {
      if (const auto lock = enter(stream)) sink_.add_history(stream, std::move(history));
    }
    void add_tensors(StreamId stream, TensorBatch&& batch) override {
      if (const auto lock = enter(stream)) sink_.add_tensors(stream, std::move(batch));
    }
    void add_placed(StreamId stream, Detail&& detail, const DetailPlace& place) override {
      if (const auto lock = enter(stream)) sink_.add_placed(stream, std::move(detail), place);
    }
    void add_page(StreamId stream, const IndexedPage& page, const DetailPlace& place) override {
      if (const auto lock = enter(stream)) sink_.add_page(stream, page, place);
    }
    void add_evicted(StreamId stream, const EvictedDetail& evicted) override {
      if (const auto lock = enter(stream)) sink_.add_evicted(stream, evicted);
    }
    std::size_t detail_budget_bytes() const override { return sink_.detail_budget_bytes(); }

   private:
    // Not locked if the stream is another source's.
    std::unique_lock<std::mutex> enter(StreamId stream) {
      std::unique_lock lock = shared_.lock();
      const std::scoped_lock sources_lock(shared_.sources_mutex_);
      if (shared_.sources_.try_emplace(stream, source_).first->second != source_) lock.unlock();
      return lock;
    }

    SharedSink& shared_;
    RecordSink& sink_;
    std::size_t source_;
  };

  // Keeps the sources out, as while a snapshot is taken.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // Never waits for the sink.
  std::optional<std::size_t> source_of(StreamId stream) const {
    const std::scoped_lock lock(sources_mutex_);
    const auto found = sources_.find(stream);
    return found == sources_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  RecordSink& sink_;
  std::mutex mutex_;
  mutable std::mutex sources_mutex_;
  std::map<StreamId, std::size_t> sources_;
};

}  // namespace stepscope
