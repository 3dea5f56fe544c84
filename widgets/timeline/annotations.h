// What the timeline adds to the spans, found off the GUI thread: those that match the search or belong to the
// selection, the other end of the selected span's forward and backward link, and its launches.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "widgets/shared/background_job.h"
#include "widgets/shared/session.h"
#include "widgets/timeline/time_axis.h"

namespace stepscope {

// In time order, and joined where they are less than a pixel apart. A lane's summaries name only the longest
// span of a pixel, so these come from reading every span in view.
struct LaneHits {
  std::vector<TimeRange> searched;
  std::vector<TimeRange> selected;
};

struct LaunchLink {
  Span launcher;  // The runtime call, or else the operator.
  Span work;
};

class Annotations {
 public:
  Annotations(const Session& session, std::function<void()> on_change);

  void update(const TimeAxis& axis);  // Cheap when nothing that matters has changed.

  const LaneHits* hits(StreamId stream, const LaneKey& lane) const;
  const std::vector<Span>& linked_spans() const { return linked_; }
  const std::vector<LaunchLink>& launches() const { return launches_; }  // Of selected work, or by the span.

 private:
  using HitMap = std::map<std::pair<StreamId, LaneKey>, LaneHits>;

  struct Question {
    std::string search;
    StreamId stream{};
    ModuleId module{};
    TensorId tensor{};
    bool operator==(const Question&) const = default;
  };

  static HitMap find_hits(const Snapshot& snapshot, const Process* shown, const Question& question,
                          const TimeAxis& axis, std::stop_token stop);
  void update_hits(const TimeAxis& axis);
  void update_links();

  const Session& session_;
  std::function<void()> on_change_;
  SnapshotPtr snapshot_;
  TimeRange view_;
  Question question_;
  HitMap hits_;
  std::pair<StreamId, SpanRef> link_origin_;
  std::vector<Span> linked_;
  std::vector<LaunchLink> launches_;
  BackgroundJob hit_job_;
  BackgroundJob link_job_;
};

}  // namespace stepscope
