// Reading the detail of a process that may be paged. These wait for the disk or the job, so keep them off the
// GUI thread. For a process that is not paged, they cost nothing.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

struct PageDirectory;

// The process with the pages of these times and no others. The first time is served as far as memory allows,
// and each later one if it fits in the budget whole; coverage() tells. A process that is not paged is given
// back, and not owned.
std::shared_ptr<const Process> with_detail(const Process& process, std::span<const TimeRange> times,
                                           const std::stop_token& stop = {});
// Of a step, and of those beside it as far as they fit: its backward nodes and its memory point into them.
std::shared_ptr<const Process> with_step(const Process& process, std::int64_t step,
                                         const std::stop_token& stop = {});

// What stands for the whole run where every span cannot be read: its anomalies, its start and its end.
std::shared_ptr<const Process> with_sample(const Process& process, const std::stop_token& stop = {});

bool is_paged_out(const Process& process, TimeRange time);  // Any of it.
// Whether the lanes hold all that was recorded, as far as paging and the size limit go.
inline bool holds_all_detail(const Process& process) { return !process.pages && !process.evicted; }
// Of the pages in this time that someone has tried to read so far, how many were damaged or gone.
std::size_t unreadable_pages(const Process& process, TimeRange time = kAllTime);
std::optional<Repair> paging_loss(const Snapshot& snapshot);

// Cuts all time into windows [begin, end) that fit in memory, in order. One, unless a process is paged.
std::vector<TimeRange> paging_windows(std::span<const Process* const> processes);
// With a page on either side.
std::shared_ptr<const Process> with_window(const Process& process, TimeRange window);
// Both of those, for the windows cut to `time`.
void for_each_window(const Process& process, TimeRange time, const std::stop_token& stop,
                     const std::function<void(const Process&, TimeRange)>& visit);

// Visits the lanes of each page that `is_wanted` by its time, earliest first unless `reversed`, holding one
// at a time. A process that is not paged is one page.
void for_each_page(const Process& process, const std::function<bool(TimeRange)>& is_wanted, bool reversed,
                   const std::stop_token& stop,
                   const std::function<void(const std::map<LaneKey, Lane>&)>& visit);

// Adds pages to a choice while they fit in a budget.
class PageChoice {
 public:
  PageChoice(const PageDirectory& directory, std::size_t budget_bytes)
      : directory_(directory), room_bytes_(budget_bytes) {}

  bool add(TimeRange time);             // All of its pages, or none.
  void add_regardless(TimeRange time);  // Its first pages, up to what an unpaged capture may take.
  // One more on each side of every run of pages, where it fits. The list of the allocations that are alive
  // may be in the one before.
  void add_neighbours();

  const std::vector<std::size_t>& pages() const { return pages_; }  // In the order they were chosen.
  std::size_t room_bytes() const { return room_bytes_; }

 private:
  std::vector<std::size_t> lacking(TimeRange time) const;
  bool take(const std::vector<std::size_t>& pages, bool regardless);

  const PageDirectory& directory_;
  std::size_t room_bytes_;
  std::vector<std::size_t> pages_;
  std::vector<bool> is_chosen_;
};

}  // namespace stepscope
