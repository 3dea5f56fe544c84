// What the timeline shows from top to bottom.
#pragma once

#include <QString>

#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// What can be folded away: a process, its memory, a GPU, a thread, or a track of a thread or stream.
struct GroupKey {
  StreamId stream{};
  std::optional<ThreadId> thread;
  std::optional<Track> track;
  bool memory = false;
  std::optional<std::int32_t> gpu;
  bool is_cramped = false;  // Memory in a low view, where its chart would leave no room for the lanes.
  auto operator<=>(const GroupKey&) const = default;
};

enum class RowKind : std::uint8_t { Header, Phases, Lane, Memory };

struct Row {
  RowKind kind{};
  const Process* process = nullptr;
  int top = 0;
  int height = 0;
  // What a click on the title folds: headers have one, and so has the first lane of a track.
  std::optional<GroupKey> group;
  QString title;
  bool folded = false;
  LaneKey key;
  const Lane* lane = nullptr;
  bool pinned = false;  // Under the rows that scroll.

  int bottom() const { return top + height; }
};

class Rows {
 public:
  // A folded track keeps its outermost lane. Threads without spans are left out, and so is the header of an
  // only process, whose memory is pinned. GPUs come before the threads, whose depth would push them out of
  // sight.
  void build(SnapshotPtr snapshot, int lane_height_px, int chart_height_px);
  void show_only(std::vector<StreamId> processes) {
    shown_ = std::move(processes);
  }  // From the next build().
  void toggle(const GroupKey& group);
  void unfold(StreamId stream, const LaneKey& lane);

  const std::vector<Row>& all() const { return rows_; }
  const std::optional<Row>& pinned() const { return pinned_; }  // Not among all().
  int height() const { return rows_.empty() ? 0 : rows_.back().bottom(); }
  const Row* at(int y) const;
  const Row* of_lane(StreamId stream,
                     const LaneKey& lane) const;  // If folded away, the row that stands for it.

 private:
  Row& add(RowKind kind, const Process& process, int gap_px);
  bool add_header(const Process& process, const GroupKey& group, const QString& title);
  void make_memory(Row& row) const;
  const std::map<LaneKey, Lane>& lanes_of(const Process& process);
  bool is_folded(const GroupKey& group) const;
  void add_tracks(const Process& process, ThreadId thread);
  void add_gpus(const Process& process);
  void add_threads(const Process& process);

  SnapshotPtr snapshot_;  // The rows point into it.
  std::optional<std::vector<StreamId>> shown_;
  int lane_height_px_ = 0;
  int chart_height_px_ = 0;
  std::map<StreamId, std::map<LaneKey, Lane>> with_open_spans_;  // And into these.
  std::vector<Row> rows_;
  std::optional<Row> pinned_;
  std::set<GroupKey> toggled_;  // From how they start.
};

inline LaneKey lane_of(const Span& span) { return {span.thread, track_of(span.kind), span.depth}; }

}  // namespace stepscope
