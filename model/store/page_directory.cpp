#include "model/store/page_directory.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <utility>

#include "model/format/payloads.h"

namespace stepscope {
namespace {

PageContentPtr read_page(const PageDirectory& directory, const Page& page, const std::stop_token& stop) {
  const PageFacts& facts = page.facts;
  auto content = std::make_shared<PageContent>();
  SequenceSet accounted = directory.evicted_frames;
  Decompressor decompressor;
  std::optional<PageFacts> found;
  std::uint64_t frames = 0;
  for (const auto& [sequence, frame] :
       page.place.origin->read(directory.stream, facts, page.place.extent, stop)) {
    if (stop.stop_requested()) break;
    const auto payload = decompressor.payload(frame.view());
    auto detail = payload ? decode_detail(*payload) : std::nullopt;
    if (!detail) continue;
    const PageFacts its_facts = PageFacts::of(*detail, sequence);
    found ? found->extend(its_facts) : void(found = its_facts);
    // An index that understates a page must not make a reader outgrow its budget.
    if (found->memory_bytes > (2 * facts.memory_bytes) + kPageBytes) break;
    content->add(std::move(*detail), nullptr);
    accounted.insert(sequence);
    ++frames;
  }
  if (stop.stop_requested()) return nullptr;
  content->is_intact = frames == facts.frames()
                           ? found->spans == facts.spans && found->time == facts.time
                           : accounted.first_missing(facts.first_sequence) >= facts.end_sequence;
  return content;
}

}  // namespace

std::size_t default_detail_budget_bytes() {
  const char* const set = std::getenv("STEPSCOPE_DETAIL_MB");
  const std::string_view text = set != nullptr ? set : "";
  std::uint32_t megabytes = 0;
  const bool is_number = std::from_chars(text.begin(), text.end(), megabytes).ptr == text.end();
  constexpr std::uint32_t kLeastMegabytes = 64;  // A view needs a few of the writer's pages.
  return std::size_t{is_number && megabytes > 0 ? std::max(megabytes, kLeastMegabytes) : 512} << 20;
}

PageContentPtr PageCache::find(const PageKey& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->content;
}

void PageCache::keep(const PageKey& key, PageContentPtr content, std::size_t bytes) {
  std::list<Entry> forgotten;  // Freed outside the lock.
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(entries_, key, &Entry::key) != entries_.end()) return;
  entries_.push_front({key, std::move(content), bytes});
  bytes_ += bytes;
  while (bytes_ > budget_bytes_) {
    bytes_ -= entries_.back().bytes;
    forgotten.splice(forgotten.end(), entries_, std::prev(entries_.end()));
  }
}

std::size_t PageCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

void PageCache::note_reading(const PageKey& key, bool is_intact) {
  const std::scoped_lock lock(mutex_);
  is_intact ? void(unreadable_.erase(key)) : void(unreadable_.insert(key));
}

std::set<PageKey> PageCache::unreadable() const {
  const std::scoped_lock lock(mutex_);
  return unreadable_;
}

PageContentPtr PageDirectory::content_at_hand(std::size_t page) const {
  const Page& wanted = (*pages)[page];
  return wanted.held ? wanted.held : cache->find(key_of(stream, wanted));
}

PageContentPtr PageDirectory::content(std::size_t page, const std::stop_token& stop) const {
  if (PageContentPtr at_hand = content_at_hand(page)) return at_hand;
  const Page& wanted = (*pages)[page];
  PageContentPtr read = read_page(*this, wanted, stop);
  if (read) cache->note_reading(key_of(stream, wanted), read->is_intact);
  // One that failed is tried again next time: the link may be back.
  if (read && read->is_intact) cache->keep(key_of(stream, wanted), read, wanted.facts.memory_bytes);
  return read;
}

void show_pages(PageDirectory directory, const PageContents& contents, Process& process) {
  std::vector<const PageContent*> shown{directory.placeless.get()};
  directory.absent.clear();
  directory.unreadable.clear();
  bool follows_absent = false;
  auto next = contents.begin();
  for (std::size_t i = 0; i < directory.pages->size(); ++i) {
    const std::vector<Page>& pages = *directory.pages;
    const TimeRange time = pages[i].facts.time;
    const bool is_shown = next != contents.end() && next->first == i;
    if (is_shown) shown.push_back(next++->second.get());
    if (time.begin_ns > time.end_ns) continue;
    if (is_shown) {
      if (!shown.back()->is_intact) directory.unreadable.push_back(time);
    } else if (follows_absent && pages[i - 1].facts.end_sequence == pages[i].facts.first_sequence) {
      directory.absent.back() = hull(directory.absent.back(), time);
    } else {
      directory.absent.push_back(time);
    }
    follows_absent = !is_shown;
  }
  std::ranges::sort(directory.absent, {}, &TimeRange::begin_ns);
  std::ranges::sort(directory.unreadable, {}, &TimeRange::begin_ns);
  join_contents(shown, process);
  process.pages = std::make_shared<const PageDirectory>(std::move(directory));
}

}  // namespace stepscope
