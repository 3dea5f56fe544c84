#include "model/store/ingest/detail_ingest.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "model/index/summing.h"

namespace stepscope {
namespace {

constexpr std::uint64_t kLongestExtentBytes = std::uint64_t{16} << 20;
constexpr std::uint64_t kEdgeFrames = 64;  // A frame this far before one that is known is old detail.

FileExtent hull(FileExtent left, FileExtent right) {
  return {std::min(left.begin_bytes, right.begin_bytes), std::max(left.end_bytes, right.end_bytes)};
}

bool can_join(const PageFacts& page, const DetailPlace& its_place, const DetailPlace& frame,
              const DetailBudgets& budgets) {
  const FileExtent extent = hull(its_place.extent, frame.extent);
  return page.end_sequence == frame.sequence && its_place.origin == frame.origin &&
         page.memory_bytes < budgets.page_bytes() &&
         extent.end_bytes - extent.begin_bytes <= kLongestExtentBytes;
}

}  // namespace

void PageKeeper::set_budget(std::size_t bytes) {
  budgets_.whole_bytes = bytes;
  cache_ = std::make_shared<PageCache>(budgets_.cache_bytes());
}

std::optional<StreamId> PageKeeper::let_one_go() {
  is_paging_ = is_paging_ || held_bytes_ > budgets_.whole_bytes;
  if (!is_paging_ || held_bytes_ <= budgets_.newest_bytes() || held_.size() < 2) return std::nullopt;
  // The page that is being filled stays however early it is, or old frames would each make a page.
  auto earliest = held_.begin();
  if (std::pair(std::get<1>(*earliest), std::get<2>(*earliest)) == last_grown_) ++earliest;
  const auto [end_ns, stream, first_sequence] = *earliest;
  streams_.at(stream)->let_go(first_sequence);
  return stream;
}

void DetailIngest::note(const PageFacts& facts) {
  has_changed_ = true;
  if (facts.spans > 0) time_ = hull(time_.value_or(facts.time), facts.time);
}

std::uint64_t DetailIngest::add(Detail&& detail) {
  ++placeless_frames_;
  PageFacts facts = PageFacts::of(detail, 0);
  // A trace's allocations may lie outside the time of its spans.
  facts.time = facts.ends;
  for (const Span& span : detail.spans)
    facts.time.begin_ns = std::min(facts.time.begin_ns, clamp_time(span.begin_ns));
  note(facts);
  if (facts.spans > 0) placeless_ends_.push_back(facts.ends);
  // The importer makes these itself, and the count is to be that of the file.
  const auto made =
      process_.info.trace ? std::ranges::count(detail.spans, SpanKind::ModuleBackward, &Span::kind) : 0;
  const std::uint64_t refused = placeless_.add(std::move(detail), &process_.totals);
  process_.totals.spans -= made;
  return refused;
}

DetailIngest::Entry& DetailIngest::entry_for(const PageFacts& frame, const DetailPlace& place) {
  if (const auto after = entries_.upper_bound(place.sequence); after != entries_.begin()) {
    Entry& before = std::prev(after)->second;
    if (before.content && can_join(before.facts, before.place, place, keeper_.budgets_)) {
      release(before);
      before.facts.extend(frame);
      before.place.extent = hull(before.place.extent, place.extent);
      before.published.reset();
      return before;
    }
  }
  return entries_[place.sequence] = {frame, place, std::make_shared<PageContent>()};
}

// Only a live job's newest frames are worth sorting into lanes once the store pages.
bool DetailIngest::would_go_at_once(const Detail& detail, const DetailPlace& place) const {
  if (!keeper_.is_paging_) return false;
  if (place.extent != FileExtent{}) return true;
  if (detail.spans.empty() || entries_.empty()) return false;
  const auto newer = entries_.upper_bound(place.sequence);
  return newer != entries_.end() && newer->second.facts.first_sequence - place.sequence > kEdgeFrames;
}

void DetailIngest::summarise(const Detail& detail, const DetailPlace& place) {
  IndexedPage frame = IndexedPage::of(detail, place.sequence);
  if (summarised_ && can_join(summarised_->first.facts, summarised_->second, place, keeper_.budgets_)) {
    summarised_->first.extend(frame);
    summarised_->second.extent = hull(summarised_->second.extent, place.extent);
    return;
  }
  add_summarised();
  summarised_.emplace(std::move(frame), place);
  if (process_.totals.spans == 0) add_summarised();  // So that the process shows.
}

void DetailIngest::add_summarised() {
  if (const auto page = std::exchange(summarised_, std::nullopt)) add(page->first, page->second);
}

std::uint64_t DetailIngest::frames() const {
  return placeless_frames_ + placed_frames_.size() + (summarised_ ? summarised_->first.facts.frames() : 0);
}

std::uint64_t DetailIngest::add(Detail&& detail, const DetailPlace& place) {
  // A trace's frames are not in time order, so a page of them would stand for no stretch of time.
  if (process_.info.trace || !place.origin) return add(std::move(detail));
  if (placed_frames_.contains(place.sequence)) return 0;
  if (would_go_at_once(detail, place)) {
    summarise(detail, place);
    return 0;
  }
  placed_frames_.insert(place.sequence);
  const PageFacts facts = PageFacts::of(detail, place.sequence);
  note(facts);
  Entry& entry = entry_for(facts, place);
  hold(entry);
  return entry.content->add(std::move(detail), &process_.totals);
}

void DetailIngest::add(const IndexedPage& page, const DetailPlace& place) {
  const PageFacts& facts = page.facts;
  const std::uint64_t frames_before = placed_frames_.size();
  SequenceSet frames = placed_frames_;
  frames.insert(facts.first_sequence, facts.end_sequence);
  if (frames.size() != frames_before + facts.frames()) return;
  placed_frames_ = std::move(frames);
  note(facts);
  keeper_.streams_[process_.stream] = this;
  keeper_.is_paging_ = is_paged_ = true;
  entries_[facts.first_sequence] = {facts, place};
  add_totals(process_.totals, page.totals);
  for (const std::uint16_t device : facts.devices) process_.device_allocations.try_emplace(device);
  for (const auto& [key, cells] : page.overview) {
    process_.lanes.try_emplace(key);
    overview_.add(key, cells);
  }
  overview_.keep_within(keeper_.budgets_.overview_cells() / keeper_.streams_.size());
}

void DetailIngest::add(const EvictedDetail& evicted) {
  add_summarised();
  has_changed_ = true;
  evicted_frames_ = evicted.frames;
  for (const auto& [begin, end] : evicted.frames.ranges()) placed_frames_.insert(begin, end);
  std::erase_if(entries_, [&](const auto& entry) {
    const auto& [first_sequence, page] = entry;
    const bool is_gone = evicted.frames.first_missing(first_sequence) >= page.facts.end_sequence;
    if (is_gone && page.content) release(page);
    return is_gone;
  });
  std::vector<TimeRange> times;
  for (const TimeRange time : evicted.times) {
    if (time.begin_ns < time.end_ns) times.push_back({clamp_time(time.begin_ns), clamp_time(time.end_ns)});
  }
  std::ranges::sort(times, {}, &TimeRange::begin_ns);
  overview_.set_evicted(times);
  process_.evicted =
      times.empty() ? nullptr : std::make_shared<const std::vector<TimeRange>>(std::move(times));
}

void DetailIngest::hold(const Entry& entry) {
  keeper_.streams_[process_.stream] = this;
  keeper_.held_.emplace(entry.facts.time.end_ns, process_.stream, entry.facts.first_sequence);
  keeper_.last_grown_ = {process_.stream, entry.facts.first_sequence};
  keeper_.held_bytes_ += entry.facts.memory_bytes;
}

void DetailIngest::release(const Entry& entry) {
  keeper_.held_.erase({entry.facts.time.end_ns, process_.stream, entry.facts.first_sequence});
  keeper_.held_bytes_ -= entry.facts.memory_bytes;
}

void DetailIngest::let_go(std::uint64_t first_sequence) {
  Entry& entry = entries_.at(first_sequence);
  release(entry);
  // The last lanes that were published would keep the page until the next are.
  for (auto& [key, lane] : process_.lanes) lane = {};
  for (const LaneKey& key : entry.content->lanes | std::views::keys) process_.lanes.try_emplace(key);
  for (const std::uint16_t device : entry.facts.devices) process_.device_allocations.try_emplace(device);
  overview_.add(entry.content->lanes, entry.facts.ends);
  overview_.keep_within(keeper_.budgets_.overview_cells() / keeper_.streams_.size());
  entry.content.reset();
  entry.published.reset();
  process_.pages.reset();
  has_changed_ = is_paged_ = true;
}

void DetailIngest::publish(std::int64_t summarised_until_ns) {
  add_summarised();
  const bool has_changed = std::exchange(has_changed_, false);
  if (!is_paged_) {
    if (!has_changed) return;
    std::vector<const PageContent*> contents{&placeless_};
    for (const Entry& entry : entries_ | std::views::values) contents.push_back(entry.content.get());
    return join_contents(contents, process_);
  }
  if (!has_changed) {
    auto directory = std::make_shared<PageDirectory>(*process_.pages);
    directory->summarised_until_ns = summarised_until_ns;
    directory->processes = keeper_.streams_.size();
    process_.pages = std::move(directory);
    return;
  }
  auto pages = std::make_shared<std::vector<Page>>();
  pages->reserve(entries_.size());
  PageContents held;
  for (Entry& entry : entries_ | std::views::values) {
    if (entry.content && !entry.published)
      entry.published = std::make_shared<const PageContent>(*entry.content);
    if (entry.published) held[pages->size()] = entry.published;
    pages->push_back({entry.facts, entry.place, entry.published});
  }
  show_pages({.stream = process_.stream,
              .pages = std::move(pages),
              .placeless = std::make_shared<const PageContent>(placeless_),
              .overview = overview_.lanes(),
              .evicted_frames = evicted_frames_,
              .summarised_until_ns = summarised_until_ns,
              .budgets = keeper_.budgets_,
              .processes = keeper_.streams_.size(),
              .cache = keeper_.cache_},
             held, process_);
}

std::vector<TimeRange> DetailIngest::arrived() const {
  std::vector<TimeRange> times = placeless_ends_;
  std::uint64_t next_sequence = UINT64_MAX;
  for (const Entry& entry : entries_ | std::views::values) {
    const PageFacts& facts = entry.facts;
    if (facts.spans == 0) continue;
    if (std::exchange(next_sequence, facts.end_sequence) == facts.first_sequence) {
      times.back() = hull(times.back(), facts.ends);
    } else {
      times.push_back(facts.ends);
    }
  }
  std::ranges::sort(times, {}, &TimeRange::begin_ns);
  return times;
}

}  // namespace stepscope
