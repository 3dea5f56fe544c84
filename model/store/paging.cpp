#include "model/store/paging.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "model/format/observation_kind.h"
#include "model/store/page_directory.h"

namespace stepscope {
namespace {

using ProcessPtr = std::shared_ptr<const Process>;

constexpr std::size_t kLeastSamplePages = 8;
constexpr std::size_t kSampledEpisodes = 3;

ProcessPtr not_owned(const Process& process) { return {ProcessPtr(), &process}; }

ProcessPtr with_pages(const Process& process, const std::vector<std::size_t>& pages,
                      const std::stop_token& stop) {
  PageContents contents;
  for (const std::size_t page : pages) {
    if (PageContentPtr content = process.pages->content(page, stop)) contents[page] = std::move(content);
  }
  auto shown = std::make_shared<Process>(process);
  show_pages(*process.pages, contents, *shown);
  return shown;
}

// The steps that the time touches, and one on either side.
TimeRange steps_around(const History& history, TimeRange time) {
  const auto count = static_cast<std::int64_t>(history.steps.size());
  for (const std::int64_t number :
       {history.step_holding(time.begin_ns) - 1, history.step_holding(time.end_ns) + 1}) {
    if (count == 0) break;
    const Step& step = history.steps[std::clamp<std::int64_t>(number, 0, count - 1)];
    if (number < count && !step.compacted) time = hull(time, step.time);
  }
  return time;
}

// The most telling first.
std::vector<TimeRange> anomalies_of(const Process& process) {
  std::vector<TimeRange> times;
  const std::vector<Page>& pages = *process.pages->pages;
  const auto is_flagged = [&](std::size_t page) {
    return (pages[page].facts.flags & SpanFlags::kNonFiniteOutput) != 0;
  };
  // An attention mask flags every page, so the steps that went wrong come before the flagged pages.
  const Step* peak = nullptr;
  bool was_finite = true;
  for (const Step& step : process.history.steps.exact()) {
    const bool is_finite =
        std::isfinite(step.loss.value_or(0)) && std::isfinite(step.gradient_norm.value_or(0));
    if (std::exchange(was_finite, is_finite) && !is_finite && !step.skipped &&
        times.size() < kSampledEpisodes)
      times.push_back(step.time);
    if (step.detail == StepDetail::Full && (peak == nullptr || step.peak_bytes > peak->peak_bytes))
      peak = &step;
  }
  for (std::size_t page = 0, found = 0; page < pages.size() && found < kSampledEpisodes; ++page) {
    if (!is_flagged(page) || (page > 0 && is_flagged(page - 1))) continue;
    times.push_back(pages[page].facts.ends);
    ++found;
  }
  std::set<ObservationKind> kinds;
  for (const Observation& seen : process.history.observations) {
    const TimeRange instant{clamp_time(seen.time_ns), clamp_time(seen.time_ns)};
    if (!kinds.insert(seen.kind).second) continue;
    times.insert(seen.kind == ObservationKind::OutOfMemory ? times.begin() : times.end(), instant);
  }
  if (peak != nullptr) times.insert(times.begin() + std::min<std::size_t>(1, times.size()), peak->time);
  return times;
}

}  // namespace

std::vector<std::size_t> PageChoice::lacking(TimeRange time) const {
  std::vector<std::size_t> found;
  const std::vector<Page>& pages = *directory_.pages;
  for (std::size_t page = 0; page < pages.size(); ++page) {
    if (pages[page].facts.time.touches(time) && (is_chosen_.empty() || !is_chosen_[page]))
      found.push_back(page);
  }
  return found;
}

bool PageChoice::take(const std::vector<std::size_t>& pages, bool regardless) {
  std::size_t bytes = 0;
  for (const std::size_t page : pages) add_saturating(bytes, (*directory_.pages)[page].facts.memory_bytes);
  if (bytes > room_bytes_ && !regardless) return false;
  room_bytes_ -= std::min(bytes, room_bytes_);
  is_chosen_.resize(directory_.pages->size());
  for (const std::size_t page : pages) is_chosen_[page] = true;
  pages_.insert(pages_.end(), pages.begin(), pages.end());
  return true;
}

bool PageChoice::add(TimeRange time) { return take(lacking(time), false); }

void PageChoice::add_regardless(TimeRange time) {
  std::vector<std::size_t> pages = lacking(time);
  std::size_t bytes = 0;
  std::erase_if(pages, [&](std::size_t page) {
    const bool is_full = bytes > directory_.budgets.whole_bytes;
    add_saturating(bytes, (*directory_.pages)[page].facts.memory_bytes);
    return is_full;
  });
  take(pages, true);
}

void PageChoice::add_neighbours() {
  for (const std::size_t page : std::vector(pages_)) {
    for (const std::size_t neighbour : {page - 1, page + 1}) {
      if (neighbour < is_chosen_.size() && !is_chosen_[neighbour]) take({neighbour}, false);
    }
  }
}

ProcessPtr with_detail(const Process& process, std::span<const TimeRange> times,
                       const std::stop_token& stop) {
  if (!process.pages) return not_owned(process);
  PageChoice choice(*process.pages, process.pages->budgets.view_bytes());
  if (!times.empty()) choice.add_regardless(times.front());
  for (const TimeRange time : times) choice.add(time);
  choice.add_neighbours();
  return with_pages(process, choice.pages(), stop);
}

ProcessPtr with_step(const Process& process, std::int64_t step, const std::stop_token& stop) {
  if (step < 0 || std::cmp_greater_equal(step, process.history.steps.size())) return not_owned(process);
  const TimeRange time = process.history.steps[step].time;
  return with_detail(process,
                     std::array{time, steps_around(process.history, {time.begin_ns + 1, time.end_ns})}, stop);
}

ProcessPtr with_sample(const Process& process, const std::stop_token& stop) {
  if (!process.pages) return not_owned(process);
  const PageDirectory& directory = *process.pages;
  std::uint64_t page_bytes = 0;
  for (const Page& page : *directory.pages) page_bytes = std::max(page_bytes, page.facts.memory_bytes);
  const std::size_t budget_bytes = std::max(directory.budgets.sample_bytes() / directory.processes,
                                            kLeastSamplePages * std::min(page_bytes, 2 * kPageBytes));
  PageChoice choice(directory, budget_bytes);
  for (const TimeRange time : anomalies_of(process)) {
    if (choice.room_bytes() < budget_bytes / 2) break;
    if (!choice.add(steps_around(process.history, time))) choice.add(time);
  }
  if (choice.room_bytes() > budget_bytes / 4 * 3) choice.add_neighbours();
  const std::size_t left_for_end_bytes = choice.room_bytes() / 2;
  for (const Page& page : *directory.pages) {
    if (choice.room_bytes() <= left_for_end_bytes || !choice.add(page.facts.ends)) break;
  }
  for (const Page& page : *directory.pages | std::views::reverse) {
    if (!choice.add(page.facts.ends)) break;
  }
  return with_pages(process, choice.pages(), stop);
}

bool is_paged_out(const Process& process, TimeRange time) {
  return process.pages &&
         std::ranges::any_of(process.pages->absent, [&](TimeRange absent) { return absent.touches(time); });
}

std::size_t unreadable_pages(const Process& process, TimeRange time) {
  if (!process.pages) return 0;
  const std::set<PageKey> unreadable = process.pages->cache->unreadable();
  return std::ranges::count_if(*process.pages->pages, [&](const Page& page) {
    return page.facts.time.touches(time) && unreadable.contains(key_of(process.stream, page));
  });
}

std::optional<Repair> paging_loss(const Snapshot& snapshot) {
  std::uint64_t pages = 0;
  for (const ProcessPtr& process : snapshot.processes) pages += unreadable_pages(*process);
  if (pages == 0) return std::nullopt;
  return Repair{"unreadable_page", pages,
                "some operators are damaged, or have gone since the capture was opened; the rest is shown"};
}

std::vector<TimeRange> paging_windows(std::span<const Process* const> processes) {
  std::vector<std::pair<std::int64_t, std::uint64_t>> ends;
  std::size_t window_bytes = 0;
  for (const Process* process : processes) {
    if (!process->pages) continue;
    window_bytes = process->pages->budgets.newest_bytes();
    for (const Page& page : *process->pages->pages)
      ends.emplace_back(page.facts.time.end_ns, page.facts.memory_bytes);
  }
  std::ranges::sort(ends);
  std::vector<TimeRange> windows{kAllTime};
  std::uint64_t bytes = 0;
  for (const auto& [end_ns, page_bytes] : ends) {
    bytes += page_bytes;
    if (bytes < window_bytes || end_ns <= windows.back().begin_ns) continue;
    windows.back().end_ns = end_ns;
    windows.push_back({end_ns, kAllTime.end_ns});
    bytes = 0;
  }
  return windows;
}

ProcessPtr with_window(const Process& process, TimeRange window) {
  if (!process.pages) return not_owned(process);
  PageChoice choice(*process.pages, SIZE_MAX);
  choice.add(window);
  choice.add_neighbours();
  return with_pages(process, choice.pages(), {});
}

void for_each_window(const Process& process, TimeRange time, const std::stop_token& stop,
                     const std::function<void(const Process&, TimeRange)>& visit) {
  if (!is_paged_out(process, time)) return visit(process, time);
  for (const TimeRange window : paging_windows(std::array{&process})) {
    const TimeRange part = intersection(window, time);
    if (part.duration_ns() > 0 && !stop.stop_requested()) visit(*with_window(process, part), part);
  }
}

void for_each_page(const Process& process, const std::function<bool(TimeRange)>& is_wanted, bool reversed,
                   const std::stop_token& stop,
                   const std::function<void(const std::map<LaneKey, Lane>&)>& visit) {
  if (!process.pages) return visit(process.lanes);
  const PageDirectory& directory = *process.pages;
  visit(directory.placeless->lanes);
  const std::size_t count = directory.pages->size();
  for (std::size_t i = 0; i < count && !stop.stop_requested(); ++i) {
    const std::size_t page = reversed ? count - 1 - i : i;
    if (!is_wanted((*directory.pages)[page].facts.time)) continue;
    if (const PageContentPtr content = directory.content(page, stop)) visit(content->lanes);
  }
}

}  // namespace stepscope
