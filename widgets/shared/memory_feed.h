// Analyses the memory of a session's processes off the GUI thread, once for all views.
#pragma once

#include <QObject>
#include <QTimer>

#include <map>
#include <memory>

#include "model/analysis/memory/growth.h"
#include "model/analysis/memory/run_memory.h"
#include "widgets/shared/background_job.h"
#include "widgets/shared/series.h"
#include "widgets/shared/session.h"

namespace stepscope {

// Of one allocator. Immutable, so any thread may read one.
struct ProcessMemory {
  std::shared_ptr<const Process> process;  // As it was analysed: the session's may be newer.
  RunMemoryPtr run;
  MemoryGrowth growth;
  Series live_bytes;              // At the end of each step.
  Series peak_bytes;              // Of each step,
  Series light_peak_bytes;        // and of those that are not detailed from end to end.
  Series reserved_bytes;          // Of each step, on a device,
  Series reserved_records;        // and of each of AllocatorCounts::records(), by its index.
  std::vector<Refusal> refusals;  // Of all the process's allocators.

  Allocator allocator() const { return run->allocator; }
  AllocatorCounts counts() const { return {process->history, allocator()}; }
  StepMemoryPtr newest_complete_step() const;  // A finished one if there is any; null without detail.
};

using ProcessMemoryPtr = std::shared_ptr<const ProcessMemory>;

class MemoryFeed final : public QObject {
  Q_OBJECT

 public:
  static MemoryFeed& of(Session& session);  // Made at first use, and owned by the session.

  // That of the chosen allocator if the process has it, or else of its fullest device, or else of the CPU.
  // Null until its first analysis is done, and for a process that is not in view.
  ProcessMemoryPtr find(StreamId stream) const;
  ProcessMemoryPtr shown() const;  // That of Session::process().
  std::vector<Allocator> allocators(StreamId stream) const;
  void choose(Allocator allocator);  // For every view.

 Q_SIGNALS:
  void changed();

 private:
  using Results = std::map<StreamId, std::vector<ProcessMemoryPtr>>;  // The CPU's first.
  struct Analyser;

  explicit MemoryFeed(Session& session);
  void update();

  Session& session_;
  Results results_;
  std::optional<Allocator> chosen_;
  SnapshotPtr asked_;
  std::vector<StreamId> in_view_;
  std::shared_ptr<Analyser> analyser_;  // Only the job touches what is in it.
  QTimer rest_;
  BackgroundJob job_;
};

}  // namespace stepscope
