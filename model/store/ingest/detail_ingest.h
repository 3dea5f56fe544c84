// Detail frames into a process's lanes, allocation logs and totals, by way of pages that can be let go.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "model/format/evicted_detail.h"
#include "model/store/ingest/overview_ingest.h"
#include "model/store/page_directory.h"

namespace stepscope {

class DetailIngest;

// What the streams of one store share. It must outlive them.
class PageKeeper {
 public:
  void set_budget(std::size_t bytes);  // Before any detail comes.
  const DetailBudgets& budgets() const { return budgets_; }
  // Lets the earliest page go if too many are held, and returns its stream.
  std::optional<StreamId> let_one_go();

 private:
  friend class DetailIngest;

  DetailBudgets budgets_;
  std::shared_ptr<PageCache> cache_ = std::make_shared<PageCache>(budgets_.cache_bytes());
  std::map<StreamId, DetailIngest*> streams_;
  std::set<std::tuple<std::int64_t, StreamId, std::uint64_t>> held_;  // By the end, then which page.
  std::pair<StreamId, std::uint64_t> last_grown_;
  std::size_t held_bytes_ = 0;
  bool is_paging_ = false;
};

class DetailIngest {
 public:
  DetailIngest(Process& process, PageKeeper& keeper) : process_(process), keeper_(keeper) {}
  DetailIngest(const DetailIngest&) = delete;
  DetailIngest& operator=(const DetailIngest&) = delete;

  // These two return how many spans made no sense and were left out.
  std::uint64_t add(Detail&& detail);
  std::uint64_t add(Detail&& detail, const DetailPlace& place);
  void add(const IndexedPage& page, const DetailPlace& place);
  void add(const EvictedDetail& evicted);

  void publish(std::int64_t summarised_until_ns);

  std::uint64_t frames() const;  // Evicted ones too.
  const std::optional<TimeRange>& time() const { return time_; }
  std::vector<TimeRange> arrived() const;  // By begin.

 private:
  friend class PageKeeper;

  struct Entry {
    PageFacts facts;
    DetailPlace place;
    std::shared_ptr<PageContent> content;  // Null once let go.
    PageContentPtr published;              // A copy of it, until it changes.
  };

  Entry& entry_for(const PageFacts& frame, const DetailPlace& place);
  bool would_go_at_once(const Detail& detail, const DetailPlace& place) const;
  void summarise(const Detail& detail, const DetailPlace& place);
  void add_summarised();
  void note(const PageFacts& facts);
  void hold(const Entry& entry);
  void release(const Entry& entry);
  void let_go(std::uint64_t first_sequence);

  Process& process_;
  PageKeeper& keeper_;
  PageContent placeless_;
  std::uint64_t placeless_frames_ = 0;
  std::vector<TimeRange> placeless_ends_;
  std::map<std::uint64_t, Entry> entries_;                         // By first sequence.
  std::optional<std::pair<IndexedPage, DetailPlace>> summarised_;  // A page still growing, without its spans.
  SequenceSet placed_frames_;
  SequenceSet evicted_frames_;
  OverviewIngest overview_;
  std::optional<TimeRange> time_;
  bool is_paged_ = false;
  bool has_changed_ = false;
};

}  // namespace stepscope
