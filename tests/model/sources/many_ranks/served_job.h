// A simulated job behind real Publishers, one for each rank, in a process of its own; and a viewer of it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "model/sources/detail_choice.h"
#include "tests/model/format/recording.h"
#include "tests/support/simulated_job.h"

namespace stepscope {

// Make it before any thread. It is killed when this goes.
class ServedJob {
 public:
  explicit ServedJob(const JobOptions& options);
  ~ServedJob();
  ServedJob(const ServedJob&) = delete;
  ServedJob& operator=(const ServedJob&) = delete;

  static bool has_descriptors_for(int ranks);
  std::string address() const { return space_.address(); }
  void run_step() const;  // Returns when every rank has published it.

 private:
  void await_answer() const;

  Workspace space_;
  int channel_ = -1;
  pid_t pid_ = 0;
};

// One live source and one store on a thread, which takes snapshots as the window's loader does.
class JobViewer {
 public:
  struct Frames {
    std::uint64_t summaries = 0;
    std::uint64_t details = 0;
  };

  JobViewer(const std::string& address, bool takes_all_detail);

  void bring_into_view(const std::vector<int>& ranks);  // In place of the others.
  void await_rounds() const;                            // Until it has certainly told every rank so.

  SnapshotPtr snapshot() const;
  std::vector<Frames> frames_by_rank() const;  // Of the ranks in the snapshot.
  // How many steps that many ranks all have.
  std::int64_t steps_of_all(std::size_t ranks) const;
  std::string error() const;

 private:
  void read(const std::string& address, DetailChoice* choice, const std::stop_token& stop);

  mutable std::mutex mutex_;
  SnapshotPtr snapshot_ = std::make_shared<Snapshot>();
  std::map<StreamId, Frames> frames_;
  std::string error_;
  DetailChoice choice_;
  std::atomic<std::uint64_t> rounds_ = 0;
  std::jthread thread_;
};

}  // namespace stepscope
