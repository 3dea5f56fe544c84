// The pages of a process whose detail does not all fit in memory, and how they are read again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <tuple>
#include <vector>

#include "model/format/sequence_set.h"
#include "model/index/page.h"
#include "model/store/page_content.h"

namespace stepscope {

// STEPSCOPE_DETAIL_MB, or else 512 MiB.
std::size_t default_detail_budget_bytes();

// How one budget is shared out once the detail has passed it.
struct DetailBudgets {
  std::size_t whole_bytes = default_detail_budget_bytes();  // Up to this, nothing is paged.

  std::size_t page_bytes() const { return std::min(kPageBytes, whole_bytes / 64); }
  std::size_t newest_bytes() const { return whole_bytes / 8; }    // What the store keeps.
  std::size_t cache_bytes() const { return whole_bytes / 2; }     // Of the pages last read.
  std::size_t view_bytes() const { return whole_bytes / 8 * 3; }  // For one question, or what is on show.
  std::size_t sample_bytes() const { return whole_bytes / 4; }    // For the findings of all processes.
  std::size_t overview_cells() const { return whole_bytes / 512; }
};

struct Page {
  PageFacts facts;
  DetailPlace place;
  PageContentPtr held;  // Null unless the store keeps it.
};

using PageKey = std::tuple<StreamId, std::uint64_t, std::uint64_t>;

inline PageKey key_of(StreamId stream, const Page& page) {
  return {stream, page.facts.first_sequence, page.facts.end_sequence};
}

// One for each store. Any thread may use it.
class PageCache {
 public:
  explicit PageCache(std::size_t budget_bytes) : budget_bytes_(budget_bytes) {}

  PageContentPtr find(const PageKey& key);
  void keep(const PageKey& key, PageContentPtr content, std::size_t bytes);
  std::size_t bytes() const;

  // Pages are checked only when they are read, which may be by any reader at any time.
  void note_reading(const PageKey& key, bool is_intact);
  std::set<PageKey> unreadable() const;

 private:
  struct Entry {
    PageKey key;
    PageContentPtr content;
    std::size_t bytes = 0;
  };

  mutable std::mutex mutex_;
  std::size_t budget_bytes_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;  // The last used first.
  std::set<PageKey> unreadable_;
};

struct PageDirectory {
  StreamId stream{};
  std::shared_ptr<const std::vector<Page>> pages;  // By sequence.
  PageContentPtr placeless;                        // What cannot be read again, and so always stays.
  // A stand-in span for each cell of the pages that the store does not keep.
  std::map<LaneKey, Lane> overview;
  SequenceSet evicted_frames;
  std::int64_t summarised_until_ns = 0;  // Indexes are read before summaries.
  DetailBudgets budgets;
  std::size_t processes = 1;  // That share the budgets.
  std::shared_ptr<PageCache> cache;

  // These two are about the lanes of the process that points here. By begin.
  std::vector<TimeRange> absent;
  std::vector<TimeRange> unreadable;

  PageContentPtr content_at_hand(std::size_t page) const;  // Null if it has to be read.
  // Waits for the disk or the job. Null only if stopped.
  PageContentPtr content(std::size_t page, const std::stop_token& stop) const;
};

using PageContents = std::map<std::size_t, PageContentPtr>;  // By their place in PageDirectory::pages.

// Makes the process hold these pages and no others.
void show_pages(PageDirectory directory, const PageContents& contents, Process& process);

}  // namespace stepscope
