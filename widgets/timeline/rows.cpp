#include "widgets/timeline/rows.h"

#include <algorithm>

#include "widgets/shared/text.h"

namespace stepscope {
namespace {

constexpr int kTrackGapPx = 4;

QString thread_title(const Process& process, ThreadId thread) {
  const auto& threads = process.catalog.structure->threads;
  const auto found = threads.find(thread);
  if (found == threads.end()) return QStringLiteral("thread %1").arg(raw(thread));
  const QString number = QStringLiteral("thread %1").arg(found->second.system_id);
  return found->second.name.empty()
             ? number
             : QStringLiteral("%1  ·  %2").arg(display_text(found->second.name), number);
}

}  // namespace

Row& Rows::add(RowKind kind, const Process& process, int gap_px) {
  const int top = rows_.empty() ? 0 : height() + gap_px;
  return rows_.emplace_back(Row{kind, &process, top, lane_height_px_ + (kind == RowKind::Header ? 1 : 0)});
}

bool Rows::add_header(const Process& process, const GroupKey& group, const QString& title) {
  const bool after_header = !rows_.empty() && rows_.back().kind == RowKind::Header;
  Row& row = add(RowKind::Header, process, after_header ? 0 : kTrackGapPx);
  row.group = group;
  row.title = title;
  row.folded = folded_.contains(group);
  return !row.folded;
}

void Rows::add_threads(const Process& process) {
  std::optional<LaneKey> previous;
  bool thread_open = true;
  for (const auto& [key, lane] : process.lanes) {
    if (lane.span_count() == 0) continue;
    const bool new_thread = !previous || previous->thread != key.thread;
    const bool new_track = new_thread || previous->track != key.track;
    previous = key;
    if (new_thread)
      thread_open = add_header(process, {process.stream, key.thread}, thread_title(process, key.thread));
    const GroupKey track{process.stream, key.thread, key.track};
    if (!thread_open || (!new_track && folded_.contains(track))) continue;
    Row& row = add(RowKind::Lane, process, new_track ? kTrackGapPx : 0);
    row.key = key;
    row.lane = &lane;
    if (!new_track) continue;
    row.group = track;
    row.title = key.track == Track::Modules ? QStringLiteral("Modules") : QStringLiteral("Operators");
    row.folded = folded_.contains(track);
  }
}

void Rows::make_memory(Row& row) const {
  row.group = {.stream = row.process->stream, .memory = true};
  row.title = QStringLiteral("Memory");
  row.folded = folded_.contains(*row.group);
  row.height = lane_height_px_ + 1 + (row.folded ? 0 : chart_height_px_);
}

void Rows::build(SnapshotPtr snapshot, int lane_height_px, int chart_height_px) {
  snapshot_ = std::move(snapshot);
  lane_height_px_ = lane_height_px;
  chart_height_px_ = chart_height_px;
  rows_.clear();
  pinned_.reset();
  for (const auto& process : snapshot_->processes) {
    if (snapshot_->processes.size() > 1) {
      QString title = display_text(process->label());
      if (!process->info.host.empty()) title += QStringLiteral("  ·  ") + display_text(process->info.host);
      const bool open = add_header(*process, {process->stream}, title);
      add(RowKind::Phases, *process, 2).title = QStringLiteral("Phases");
      if (!open) continue;
      make_memory(add(RowKind::Memory, *process, 2));
    } else {
      make_memory(pinned_.emplace(Row{.kind = RowKind::Memory, .process = process.get(), .pinned = true}));
    }
    add_threads(*process);
  }
}

void Rows::toggle(const GroupKey& group) {
  if (folded_.erase(group) == 0) folded_.insert(group);
  build(snapshot_, lane_height_px_, chart_height_px_);
}

void Rows::unfold(StreamId stream, const LaneKey& lane) {
  folded_.erase({stream});
  folded_.erase({stream, lane.thread});
  folded_.erase({stream, lane.thread, lane.track});
  build(snapshot_, lane_height_px_, chart_height_px_);
}

const Row* Rows::at(int y) const {
  const auto found = std::ranges::upper_bound(rows_, y, {}, &Row::bottom);
  return found != rows_.end() && found->top <= y ? &*found : nullptr;
}

const Row* Rows::of_lane(StreamId stream, const LaneKey& lane) const {
  const Row* closest = nullptr;
  for (const Row& row : rows_) {
    if (row.process->stream != stream || row.kind == RowKind::Memory) continue;
    if (row.lane && row.key == lane) return &row;
    const bool holds_it = row.group && row.group->thread.value_or(lane.thread) == lane.thread &&
                          row.group->track.value_or(lane.track) == lane.track;
    if (holds_it) closest = &row;
  }
  return closest;
}

}  // namespace stepscope
