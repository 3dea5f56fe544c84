#include "widgets/shared/detail_feed.h"

#include <algorithm>

#include "model/store/paging.h"
#include "widgets/shared/clock_shift.h"
#include "widgets/shared/session.h"

namespace stepscope {
namespace {

constexpr std::size_t kPagesInBatch = 6;  // The view may have moved on by then.

bool is_paged(const std::shared_ptr<const Process>& process) { return process->pages != nullptr; }

}  // namespace

DetailFeed::DetailFeed(Session& session, std::function<void()> on_change)
    : QObject(&session), session_(session), on_change_(std::move(on_change)) {
  // Queued, because whoever moved the view or the selection may still be reading the snapshot.
  for (const auto signal :
       {&Session::selection_changed, &Session::visible_range_changed, &Session::processes_in_view_changed}) {
    connect(&session, signal, this, [this] {
      if (!shown_.empty()) QMetaObject::invokeMethod(this, on_change_, Qt::QueuedConnection);
    });
  }
}

// The most wanted first.
std::vector<std::size_t> DetailFeed::wanted_pages(const Process& process, std::size_t budget_bytes) const {
  PageChoice choice(*process.pages, budget_bytes);
  const Selection& selection = session_.selection();
  const auto chosen = session_.process();
  if (chosen && chosen->stream == process.stream) {
    const StepLog& steps = process.history.steps;
    if (selection.step && std::cmp_less(*selection.step, steps.size()) && !steps[*selection.step].compacted)
      choice.add_regardless(steps[*selection.step].time);
    if (selection.span) choice.add({selection.span.begin_ns, selection.span.begin_ns});
    if (selection.moment_ns) choice.add({*selection.moment_ns, *selection.moment_ns});
  }
  if (last_awaited_ && last_awaited_->first == process.stream) choice.add(last_awaited_->second);
  if (const auto& visible = session_.visible_range())
    choice.add(on_clock_of(*session_.snapshot_as_read(), process, chosen.get(), *visible));
  if (chosen && chosen->stream == process.stream) {
    if (selection.range) choice.add(*selection.range);
    // Without a selected step, views show the latest in detail.
    if (!selection.step && !process.pages->pages->empty())
      choice.add(process.pages->pages->back().facts.ends);
  }
  choice.add_neighbours();
  return choice.pages();
}

DetailFeed::Shown DetailFeed::show(const ProcessPtr& process, std::size_t budget_bytes, Kept& kept,
                                   Lacking& lacking) const {
  const PageDirectory& directory = *process->pages;
  const std::vector<Page>& pages = *directory.pages;
  Shown next{process};
  std::size_t bytes = 0;
  const auto add = [&](std::size_t page, const PageContentPtr& content) {
    if (content) kept[key_of(process->stream, pages[page])] = next.contents[page] = content;
    bytes += pages[page].facts.memory_bytes;
  };
  for (const std::size_t page :
       budget_bytes > 0 ? wanted_pages(*process, budget_bytes) : std::vector<std::size_t>()) {
    const auto known = kept_.find(key_of(process->stream, pages[page]));
    const PageContentPtr content = known != kept_.end() ? known->second : directory.content_at_hand(page);
    if (!content) lacking.emplace_back(process->pages, page);
    add(page, content);
  }
  // What was on show stays while there is room, so that the views are not disturbed for nothing.
  for (std::size_t page = 0; page < pages.size(); ++page) {
    if (next.contents.contains(page)) continue;
    if (pages[page].held) {
      next.contents[page] = pages[page].held;
    } else if (bytes + pages[page].facts.memory_bytes <= budget_bytes) {
      const auto known = kept_.find(key_of(process->stream, pages[page]));
      if (known != kept_.end() && known->second->is_intact) add(page, known->second);
    }
  }

  const auto before = shown_.find(process->stream);
  if (before != shown_.end() && before->second.as_read == process && before->second.contents == next.contents)
    return before->second;
  next.process = process;
  if (std::ranges::all_of(next.contents,
                          [&](const auto& entry) { return pages[entry.first].held != nullptr; }))
    return next;
  auto with_pages = std::make_shared<Process>(*process);
  show_pages(directory, next.contents, *with_pages);
  next.process = std::move(with_pages);
  return next;
}

SnapshotPtr DetailFeed::shown() {
  const SnapshotPtr as_read = session_.snapshot_as_read();
  const bool is_any_paged = std::ranges::any_of(as_read->processes, is_paged);
  const std::vector<StreamId> in_view = is_any_paged ? session_.processes_in_view() : std::vector<StreamId>();
  auto snapshot = std::make_shared<Snapshot>(is_any_paged ? *as_read : Snapshot{});
  std::map<StreamId, Shown> shown;
  Kept kept;
  Lacking lacking;
  for (ProcessPtr& process : snapshot->processes) {
    if (!is_paged(process)) continue;
    const bool is_in_view = std::ranges::count(in_view, process->stream) > 0 ||
                            (last_awaited_ && last_awaited_->first == process->stream);
    const std::size_t budget_bytes = is_in_view ? process->pages->budgets.view_bytes() / in_view.size() : 0;
    const Shown& its = shown[process->stream] = show(process, budget_bytes, kept, lacking);
    process = its.process;
  }
  shown_ = std::move(shown);
  kept_ = std::move(kept);
  read(std::move(lacking));
  if (!is_any_paged) {
    snapshot_ = as_read;
  } else if (as_read != as_read_ || snapshot->processes != snapshot_->processes) {
    snapshot_ = std::move(snapshot);
  }
  as_read_ = as_read;
  return snapshot_;
}

void DetailFeed::read(Lacking lacking) {
  if (lacking.empty() || job_.busy()) return;
  lacking.resize(std::min(lacking.size(), kPagesInBatch));
  job_.refresh(
      [lacking = std::move(lacking)](const std::stop_token& stop) {
        Kept found;
        for (const auto& [directory, page] : lacking) {
          if (PageContentPtr content = directory->content(page, stop))
            found[key_of(directory->stream, (*directory->pages)[page])] = std::move(content);
        }
        return found;
      },
      [this](Kept found) {
        kept_.merge(found);
        on_change_();
      });
}

void DetailFeed::read_now(const Process& process, TimeRange time) {
  const PageDirectory& directory = *process.pages;
  PageChoice choice(directory, directory.budgets.view_bytes());
  choice.add(time);
  for (const std::size_t page : choice.pages()) {
    PageContentPtr& content = kept_[key_of(process.stream, (*directory.pages)[page])];
    if (!content) content = directory.content(page, {});
  }
  last_awaited_.emplace(process.stream, time);
}

}  // namespace stepscope
