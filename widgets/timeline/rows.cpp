#include "widgets/timeline/rows.h"

#include <algorithm>
#include <map>
#include <utility>

#include "model/format/trace_gaps.h"
#include "model/store/open_work.h"
#include "widgets/shared/gpu_look.h"
#include "widgets/shared/text.h"
#include "widgets/timeline/open_marks.h"

namespace stepscope {
namespace {

constexpr int kTrackGapPx = 4;
constexpr int kStreamGapPx = 2;

QString thread_title(const Process& process, ThreadId thread) {
  const auto& threads = process.catalog.structure->threads;
  const auto found = threads.find(thread);
  if (found == threads.end()) return QStringLiteral("thread %1").arg(raw(thread));
  const QString name = display_text(found->second.name);
  QString number = QStringLiteral("thread %1").arg(found->second.system_id);
  if (name.isEmpty()) return number;
  return found->second.system_id == 0 || name.startsWith(number) ? name
                                                                 : name + QStringLiteral("  ·  ") + number;
}

QString track_title(const Process& process, const LaneKey& key) {
  const auto& threads = process.catalog.structure->threads;
  const auto thread = threads.find(key.thread);
  const bool is_stream = thread != threads.end() && thread->second.device;
  // A stream has no header, so its first track bears its name.
  if (is_stream && key.track >= Track::Runtime && process.lanes.lower_bound({key.thread})->first == key)
    return stream_label(thread->second);
  constexpr std::array kTitles{"Modules", "Operators", "Runtime", "Work", "  notes", "Python", "Other"};
  return kTitles.at(raw(key.track));
}

// Python stacks are dozens of frames deep.
bool starts_folded(const GroupKey& group) {
  return group.track == Track::Python || group.track == Track::DeviceNotes || group.is_cramped;
}

std::set<ThreadId> threads_with_spans(const Process& process) {
  std::set<ThreadId> threads;
  for (const auto& [key, lane] : process.lanes) {
    if (lane.span_count() > 0 || process.pages) threads.insert(key.thread);
  }
  if (process.open) {
    for (const auto& [key, lane] : process.open->lanes) threads.insert(key.thread);
  }
  return threads;
}

}  // namespace

const std::map<LaneKey, Lane>& Rows::lanes_of(const Process& process) {
  if (!process.open) return process.lanes;
  const auto [known, is_new] = with_open_spans_.try_emplace(process.stream);
  if (is_new) known->second = lanes_with_open_spans(process);
  return known->second;
}

bool Rows::is_folded(const GroupKey& group) const { return toggled_.contains(group) != starts_folded(group); }

Row& Rows::add(RowKind kind, const Process& process, int gap_px) {
  const int top = rows_.empty() ? 0 : height() + gap_px;
  return rows_.emplace_back(Row{kind, &process, top, lane_height_px_ + (kind == RowKind::Header ? 1 : 0)});
}

bool Rows::add_header(const Process& process, const GroupKey& group, const QString& title) {
  const bool after_header = !rows_.empty() && rows_.back().kind == RowKind::Header;
  Row& row = add(RowKind::Header, process, after_header ? 0 : kTrackGapPx);
  row.group = group;
  row.title = title;
  row.folded = is_folded(group);
  return !row.folded;
}

void Rows::add_tracks(const Process& process, ThreadId thread) {
  std::optional<Track> previous;
  const std::map<LaneKey, Lane>& lanes = lanes_of(process);
  for (auto at = lanes.lower_bound({thread}); at != lanes.end() && at->first.thread == thread; ++at) {
    const auto& [key, lane] = *at;
    if (lane.span_count() == 0 && !process.pages) continue;
    const bool new_track = std::exchange(previous, key.track) != key.track;
    const GroupKey track{process.stream, thread, key.track};
    if (!new_track && is_folded(track)) continue;
    const bool on_stream = device_of(process, thread).has_value();
    Row& row = add(RowKind::Lane, process, new_track ? (on_stream ? kStreamGapPx : kTrackGapPx) : 0);
    row.key = key;
    row.lane = &lane;
    if (!new_track) continue;
    row.title = track_title(process, key);
    const bool has_depth = lanes.contains({thread, key.track, static_cast<std::uint16_t>(key.depth + 1)});
    if (has_depth || key.track <= Track::Operators) row.group = track;
    row.folded = is_folded(track);
  }
}

void Rows::add_gpus(const Process& process) {
  std::map<std::int32_t, std::vector<const ThreadDefinition*>> gpus;
  for (const ThreadId thread : threads_with_spans(process)) {
    if (const auto device = device_of(process, thread))
      gpus[*device].push_back(&process.catalog.structure->threads.at(thread));
  }
  for (auto& [device, streams] : gpus) {
    const QString title = device_label(device, streams.front()->device_name);
    if (!add_header(process, {.stream = process.stream, .gpu = device}, title)) continue;
    // What concerns the whole device has a negative number, and so comes last.
    std::ranges::sort(streams, {},
                      [](const ThreadDefinition* it) { return static_cast<std::uint64_t>(it->system_id); });
    for (const ThreadDefinition* stream : streams) add_tracks(process, stream->id);
  }
}

// Those that run operators come first: a trace also has watchdogs, and the profiler's own rows.
void Rows::add_threads(const Process& process) {
  for (const bool with_operators : {true, false}) {
    for (const ThreadId thread : threads_with_spans(process)) {
      const bool has_operators = lanes_of(process).lower_bound({thread})->first.track <= Track::Operators;
      if (has_operators != with_operators || device_of(process, thread)) continue;
      if (add_header(process, {process.stream, thread}, thread_title(process, thread)))
        add_tracks(process, thread);
    }
  }
}

void Rows::make_memory(Row& row) const {
  const int least_chart_px = 2 * lane_height_px_;
  row.group = {
      .stream = row.process->stream, .memory = true, .is_cramped = chart_height_px_ < least_chart_px};
  row.title = QStringLiteral("Memory");
  row.folded = is_folded(*row.group) || !why_trace_lacks(row.process->info, TracePart::Memory).empty();
  row.height = lane_height_px_ + 1 + (row.folded ? 0 : std::max(chart_height_px_, least_chart_px));
}

void Rows::build(SnapshotPtr snapshot, int lane_height_px, int chart_height_px) {
  snapshot_ = std::move(snapshot);
  lane_height_px_ = lane_height_px;
  chart_height_px_ = chart_height_px;
  rows_.clear();
  with_open_spans_.clear();
  pinned_.reset();
  for (const auto& process : snapshot_->processes) {
    if (shown_ && std::ranges::count(*shown_, process->stream) == 0) continue;
    if (snapshot_->processes.size() > 1) {
      QString title = display_text(process->label());
      if (!process->info.host.empty()) title += QStringLiteral("  ·  ") + display_text(process->info.host);
      if (rows_.empty() && shown_ && shown_->size() < snapshot_->processes.size()) {
        title += QStringLiteral("  ·  %1 of %2 processes are shown; select another to bring it here")
                     .arg(shown_->size())
                     .arg(snapshot_->processes.size());
      }
      const bool open = add_header(*process, {process->stream}, title);
      add(RowKind::Phases, *process, 2).title = QStringLiteral("Phases");
      if (!open) continue;
      make_memory(add(RowKind::Memory, *process, 2));
    } else {
      make_memory(pinned_.emplace(Row{.kind = RowKind::Memory, .process = process.get(), .pinned = true}));
    }
    add_gpus(*process);
    add_threads(*process);
  }
}

void Rows::toggle(const GroupKey& group) {
  if (toggled_.erase(group) == 0) toggled_.insert(group);
  build(snapshot_, lane_height_px_, chart_height_px_);
}

void Rows::unfold(StreamId stream, const LaneKey& lane) {
  toggled_.erase({stream});
  toggled_.erase({stream, lane.thread});
  if (const Process* process = snapshot_->find(stream))
    toggled_.erase({.stream = stream, .gpu = device_of(*process, lane.thread)});
  if (const GroupKey track{stream, lane.thread, lane.track}; starts_folded(track)) {
    toggled_.insert(track);
  } else {
    toggled_.erase(track);
  }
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
                          row.group->track.value_or(lane.track) == lane.track &&
                          (!row.group->gpu || row.group->gpu == device_of(*row.process, lane.thread));
    if (holds_it) closest = &row;
  }
  return closest;
}

}  // namespace stepscope
