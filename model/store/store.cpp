#include "model/store/store.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "model/store/ingest/clock_aligner.h"
#include "model/store/ingest/definition_ingest.h"
#include "model/store/ingest/detail_ingest.h"
#include "model/store/ingest/distributed_ingest.h"
#include "model/store/ingest/history_ingest.h"
#include "model/store/ingest/shard_merger.h"
#include "model/store/open_work.h"
#include "model/store/tensor_shelf.h"

namespace stepscope {
namespace {

// One stream's process as it grows, and its latest immutable copy. `add` returns the records it left out.
class StreamWriter {
 public:
  StreamWriter(StreamId stream, BlankAllowance& blanks, PageKeeper& pages)
      : definitions_(blanks), detail_(process_, pages) {
    process_.stream = stream;
  }
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;

  std::uint64_t add(Definitions definitions) {
    distributed_.add(definitions);
    const bool has_begin = definitions.process.has_value();
    const std::uint64_t refused = definitions_.add(std::move(definitions), process_);
    if (has_begin) note_time(process_.info.begin_ns);
    return refused;
  }

  // Takes what needs the other processes out of a summary, before it is added.
  void share(Summary& summary, ShardMerger& shards, std::size_t processes) {
    distributed_.add(std::exchange(summary.collectives, {}), DistributedIngest::collectives_kept(processes));
    if (!ShardMerger::has_shards(summary)) return;
    definitions_.publish(process_.catalog);
    shards.hold(process_, distributed_.current(), summary);
  }

  void add_merged(std::vector<GradientReading> readings) {
    history_->add_late(std::move(readings), time_->begin_ns);
    invalidate();
  }

  void note_missing(const ShardMerger& shards) {
    constexpr std::int64_t kUsualLagNs = 5'000'000'000;  // Of one live rank's frames behind another's.
    const std::int64_t before_ns = process_.ended || !time_ ? kAllTime.end_ns : time_->end_ns - kUsualLagNs;
    if (distributed_.set(shards.missing(process_.stream, before_ns))) invalidate();
  }

  std::uint64_t add(Summary summary) {
    note_time(summary.until_ns);
    for (const Mark& mark : summary.marks) note_time(mark.time_ns);
    process_.ended = process_.ended || summary.ended;
    announced_details_ = std::max(announced_details_, summary.detail_frames);
    process_.interrupted = summary.ended && summary.interrupted;
    open_spans_ = std::move(summary.open_spans);
    for (const Span& span : open_spans_.spans) note_time(span.end_ns);
    history_->add(std::move(summary), time_->begin_ns);
    return 0;
  }

  std::uint64_t add(CompactedHistory history) {
    const Summary& records = history.records;
    note_time(records.until_ns);
    for (const Mark& mark : records.marks) note_time(mark.time_ns);
    process_.ended = process_.ended || records.ended;
    announced_details_ = std::max(announced_details_, records.detail_frames);
    process_.interrupted = records.ended && records.interrupted;
    open_spans_ = records.open_spans;
    process_.history = {};
    history_.emplace(process_.history).set_budget(history_budget_bytes_);
    return history_->restore(std::move(history), time_->begin_ns);
  }

  void set_history_budget(std::size_t bytes) {
    history_budget_bytes_ = bytes;
    if (history_->set_budget(bytes)) invalidate();
  }

  std::uint64_t add(Detail detail) { return detail_.add(std::move(detail)); }
  DetailIngest& detail() { return detail_; }

  std::uint64_t add(TensorBatch batch) {
    tensors_changed_ = true;
    return tensors_.add(std::move(batch));
  }

  bool is_trainer() const { return process_.info.role != ProcessRole::LoaderWorker; }
  bool is_complete() const { return process_.ended && !process_.interrupted && !lacks_detail(); }
  bool has_content() const {
    return process_.totals.spans > 0 || !process_.history.steps.empty() || !process_.history.logged.empty() ||
           !open_spans_.spans.empty();
  }
  bool lacks_detail() const { return detail_.frames() < announced_details_; }

  void invalidate() { published_.reset(); }

  const std::shared_ptr<const Process>& publish(bool data_was_lost) {
    if (published_) return published_;
    definitions_.publish(process_.catalog);
    detail_.publish(time_ ? time_->end_ns : kAllTime.begin_ns);
    process_.time = time_.value_or(detail_.time().value_or(TimeRange{}));
    if (detail_.time()) process_.time = hull(process_.time, *detail_.time());
    if (std::exchange(tensors_changed_, false))
      process_.tensors = std::make_shared<const TensorShelf>(tensors_);
    process_.missing_detail.reset();
    if (lacks_detail()) {
      process_.missing_detail = std::make_shared<const MissingDetail>(
          MissingDetail{data_was_lost ? Availability::Dropped : Availability::Loading, detail_.arrived()});
    }
    process_.open.reset();
    process_.open = find_open_work(process_, open_spans_, history_->open_phases());
    process_.distributed = distributed_.publish();
    published_ = std::make_shared<const Process>(process_);
    return published_;
  }

 private:
  void note_time(std::int64_t time_ns) {
    const TimeRange instant{clamp_time(time_ns), clamp_time(time_ns)};
    time_ = hull(time_.value_or(instant), instant);
  }

  Process process_;
  DefinitionIngest definitions_;
  DistributedIngest distributed_;
  std::optional<HistoryIngest> history_{process_.history};
  std::size_t history_budget_bytes_ = Store::kDefaultHistoryBytes;
  Detail open_spans_;
  DetailIngest detail_;
  TensorShelf tensors_;
  bool tensors_changed_ = false;
  // Without the spans, so that steps do not depend on when details arrive.
  std::optional<TimeRange> time_;
  std::uint64_t announced_details_ = 0;
  std::shared_ptr<const Process> published_;
};

auto display_order(const std::shared_ptr<const Process>& process) {
  const ProcessInfo& info = process->info;
  return std::tuple(!info.rank, info.rank.value_or(0), info.begin_ns, process->stream);
}

}  // namespace

class Store::Impl {
 public:
  template <typename Records>
  void add(StreamId stream, Records records) {
    StreamWriter& writer = changing(stream);
    if constexpr (std::is_same_v<Records, Summary> || std::is_same_v<Records, CompactedHistory>) {
      if (writer.is_trainer() && trainers_.insert(stream).second) set_history_budget(history_budget_bytes_);
    }
    if constexpr (std::is_same_v<Records, Summary>) writer.share(records, shards_, trainers_.size());
    note_refused(writer.add(std::move(records)));
    add_merged_readings();
  }

  StreamWriter& changing(StreamId stream) {
    StreamWriter& writer = writers_.try_emplace(stream, stream, blanks_, pages).first->second;
    writer.invalidate();
    snapshot_.reset();
    return writer;
  }

  void note_refused(std::uint64_t records) {
    if (records > 0)
      add({"invalid_record", records, "Some records make no sense and were left out; the rest is shown."});
  }

  void keep_pages_within_budget() {
    while (const auto stream = pages.let_one_go()) changing(*stream);
  }

  void add(const Repair& repair) {
    snapshot_.reset();
    const auto [known, is_new] = repairs_.try_emplace(repair.kind, repair);
    if (!is_new) {
      add_saturating(known->second.count, repair.count);
      known->second.lost_data = known->second.lost_data || repair.lost_data;
    }
    if (!repair.lost_data || data_was_lost_) return;
    data_was_lost_ = true;
    for (auto& [stream, writer] : writers_) {
      if (writer.lacks_detail()) writer.invalidate();
    }
  }

  void set_history_budget(std::size_t bytes) {
    history_budget_bytes_ = bytes;
    snapshot_.reset();
    for (const StreamId stream : trainers_) writers_.at(stream).set_history_budget(bytes / trainers_.size());
  }

  SnapshotPtr snapshot() {
    if (!snapshot_) snapshot_ = std::make_shared<const Snapshot>(take_snapshot());
    return snapshot_;
  }

  PageKeeper pages;

 private:
  void add_merged_readings() {
    for (auto& [stream, readings] : shards_.take_ready()) writers_.at(stream).add_merged(std::move(readings));
  }

  Snapshot take_snapshot() {
    shards_.show_waiting();
    add_merged_readings();
    Snapshot snapshot;
    snapshot.complete = !writers_.empty() && !data_was_lost_;
    for (auto& [stream, writer] : writers_) {
      if (!writer.is_trainer()) continue;
      snapshot.complete = snapshot.complete && writer.is_complete();
      if (!writer.has_content()) continue;
      writer.note_missing(shards_);
      const auto& process = writer.publish(data_was_lost_);
      snapshot.time = snapshot.processes.empty() ? process->time : hull(snapshot.time, process->time);
      snapshot.processes.push_back(process);
    }
    std::ranges::sort(snapshot.processes, {}, display_order);
    clocks_.align(snapshot);
    for (const auto& [kind, repair] : repairs_) snapshot.repairs.push_back(repair);
    return snapshot;
  }

  BlankAllowance blanks_;
  std::map<StreamId, StreamWriter> writers_;
  std::set<StreamId> trainers_;  // Those that share the history's budget.
  std::size_t history_budget_bytes_ = kDefaultHistoryBytes;
  ShardMerger shards_;
  ClockAligner clocks_;
  std::map<std::string, Repair> repairs_;
  bool data_was_lost_ = false;
  SnapshotPtr snapshot_;
};

Store::Store() : impl_(std::make_unique<Impl>()) {}
Store::~Store() = default;

void Store::add(StreamId stream, Definitions definitions) { impl_->add(stream, std::move(definitions)); }
void Store::add(StreamId stream, Summary summary) { impl_->add(stream, std::move(summary)); }
void Store::add(StreamId stream, Detail detail) { impl_->add(stream, std::move(detail)); }
void Store::add(Repair repair) { impl_->add(repair); }
void Store::add_tensors(StreamId stream, TensorBatch&& batch) { impl_->add(stream, std::move(batch)); }
void Store::add_history(StreamId stream, CompactedHistory&& history) {
  impl_->add(stream, std::move(history));
}
void Store::set_history_budget(std::size_t bytes) { impl_->set_history_budget(bytes); }

void Store::add_placed(StreamId stream, Detail&& detail, const DetailPlace& place) {
  impl_->note_refused(impl_->changing(stream).detail().add(std::move(detail), place));
  impl_->keep_pages_within_budget();
}

void Store::add_page(StreamId stream, const IndexedPage& page, const DetailPlace& place) {
  impl_->changing(stream).detail().add(page, place);
  impl_->keep_pages_within_budget();
}

void Store::add_evicted(StreamId stream, const EvictedDetail& evicted) {
  impl_->changing(stream).detail().add(evicted);
}

void Store::set_detail_budget(std::size_t bytes) { impl_->pages.set_budget(bytes); }
std::size_t Store::detail_budget_bytes() const { return impl_->pages.budgets().whole_bytes; }

SnapshotPtr Store::snapshot() { return impl_->snapshot(); }

}  // namespace stepscope
