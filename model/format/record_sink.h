#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "model/format/definitions.h"
#include "model/format/detail.h"
#include "model/format/summary.h"

namespace stepscope {

struct CompactedHistory;  // See digest.h.
struct TensorBatch;       // See tensor_copy.h.
struct EvictedDetail;     // See evicted_detail.h.
struct DetailPlace;       // See model/index, as for the next.
struct IndexedPage;

// Damage that a source stepped over.
struct Repair {
  std::string kind;  // "cut_off", "damaged_frame", "missing_frame"
  std::uint64_t count = 1;
  std::string message;    // One line for the user.
  bool lost_data = true;  // Makes the capture incomplete.
};

// Where every source delivers, on one thread. Per stream: definitions and summaries each come in order,
// details in any order, nothing comes twice, and a record follows the definitions that it uses unless
// those were lost.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void add(StreamId stream, Definitions definitions) = 0;
  virtual void add(StreamId stream, Summary summary) = 0;
  virtual void add(StreamId stream, Detail detail) = 0;
  virtual void add(Repair repair) = 0;
  // In place of all of the stream's summaries up to some frame, whether they were delivered or not.
  virtual void add_history(StreamId /*stream*/, CompactedHistory&& /*history*/) {}
  // Detail that can be read again from its place, so that the sink need not keep it.
  virtual void add_placed(StreamId stream, Detail&& detail, const DetailPlace& /*place*/) {
    add(stream, std::move(detail));
  }
  // A source with more detail than this may deliver pages that stand for it, where it has an index.
  virtual std::size_t detail_budget_bytes() const { return SIZE_MAX; }
  virtual void add_page(StreamId /*stream*/, const IndexedPage& /*page*/, const DetailPlace& /*place*/) {}
  virtual void add_evicted(StreamId /*stream*/, const EvictedDetail& /*all_so_far*/) {}
  virtual void add_tensors(StreamId /*stream*/, TensorBatch&& /*batch*/) {}  // In any order.
};

}  // namespace stepscope
