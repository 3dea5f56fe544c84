#include "tests/model/sources/many_ranks/served_job.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <utility>

#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "model/store/snapshot_pace.h"
#include "model/store/store.h"

namespace stepscope {
namespace {

constexpr rlim_t kDescriptorsOfARank = 24;

class PublishingSink final : public RecordSink {
 public:
  explicit PublishingSink(PublisherOptions options) : publisher_(std::move(options)) {}

  void add(StreamId /*stream*/, Definitions definitions) override { publisher_.publish(definitions); }
  void add(StreamId /*stream*/, Summary summary) override { publisher_.publish(std::move(summary)); }
  void add(StreamId /*stream*/, Detail detail) override {
    if (!publisher_.publish(detail)) throw std::runtime_error("a rank dropped its detail");
  }
  void add(Repair /*repair*/) override {}

 private:
  Publisher publisher_;
};

rlimit descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

// Answers once when it is ready, and then each byte with a step.
void serve(const JobOptions& options, const Workspace& space, int channel) {
  const rlimit most{descriptor_limit().rlim_max, descriptor_limit().rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &most);
  const RunDirectory directory(space.address(), space.folder(), space.capture());
  std::vector<std::unique_ptr<PublishingSink>> sinks;
  SimulatedJob job(options, [&](int /*rank*/) {
    PublisherOptions own{.capture_path = space.capture(), .address = process_address(space.folder())};
    own.warn = [](const std::string& message) { std::fprintf(stderr, "%s\n", message.c_str()); };
    return sinks.emplace_back(std::make_unique<PublishingSink>(std::move(own))).get();
  });
  for (char byte = 0; ::write(channel, &byte, 1) == 1 && ::read(channel, &byte, 1) == 1;) job.add_steps(1);
}

}  // namespace

ServedJob::ServedJob(const JobOptions& options) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0) pid_ = ::fork();
  if (ends[0] == ends[1] || pid_ < 0) throw std::runtime_error("cannot start the job");
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      serve(options, space_, ends[1]);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
    }
    ::_exit(1);
  }
  ::close(ends[1]);
  channel_ = ends[0];
  await_answer();
}

ServedJob::~ServedJob() {
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  ::close(channel_);
}

bool ServedJob::has_descriptors_for(int ranks) {
  return descriptor_limit().rlim_max >= static_cast<rlim_t>(ranks) * kDescriptorsOfARank;
}

void ServedJob::await_answer() const {
  if (char byte = 0; ::read(channel_, &byte, 1) != 1) throw std::runtime_error("the job has died");
}

void ServedJob::run_step() const {
  ::send(channel_, "s", 1, MSG_NOSIGNAL);
  await_answer();
}

JobViewer::JobViewer(const std::string& address, bool takes_all_detail)
    : thread_([this, address, takes_all_detail](const std::stop_token& stop) {
        read(address, takes_all_detail ? nullptr : &choice_, stop);
      }) {}

void JobViewer::read(const std::string& address, DetailChoice* choice, const std::stop_token& stop) {
  Store store;
  SnapshotPace pace;
  ReadOptions options{.follow = true, .stop = stop};
  options.detail_choice = choice;
  options.on_progress = [&](const SourceProgress& /*progress*/) {
    ++rounds_;
    pace.when_due([&] {
      SnapshotPtr latest = store.snapshot();
      const std::scoped_lock lock(mutex_);
      snapshot_.swap(latest);
    });
  };
  options.on_frame = [&](const FrameView& frame) {
    const std::scoped_lock lock(mutex_);
    frames_[frame.header.stream].summaries += frame.header.kind == FrameKind::Summary ? 1 : 0;
    frames_[frame.header.stream].details += frame.header.kind == FrameKind::Detail ? 1 : 0;
  };
  std::string error = error_of([&] { read_source(address, store, options); });
  const std::scoped_lock lock(mutex_);
  error_ = std::move(error);
}

void JobViewer::await_rounds() const {
  constexpr std::uint64_t kRounds = 20;
  eventually([this, until = rounds_ + kRounds] { return rounds_ >= until; });
}

SnapshotPtr JobViewer::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

std::string JobViewer::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

std::vector<JobViewer::Frames> JobViewer::frames_by_rank() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Frames> frames;
  for (const auto& process : snapshot_->processes) frames.push_back(frames_.at(process->stream));
  return frames;
}

void JobViewer::bring_into_view(const std::vector<int>& ranks) {
  const SnapshotPtr latest = snapshot();
  std::vector<StreamId> wanted;
  std::vector<StreamId> unwanted;
  for (const auto& process : latest->processes)
    (std::ranges::count(ranks, process->info.rank) > 0 ? wanted : unwanted).push_back(process->stream);
  choice_.choose(wanted, unwanted);
}

std::int64_t JobViewer::steps_of_all(std::size_t ranks) const {
  const SnapshotPtr latest = snapshot();
  if (latest->processes.size() < ranks) return 0;
  std::size_t fewest = latest->processes.front()->history.steps.size();
  for (const auto& process : latest->processes) fewest = std::min(fewest, process->history.steps.size());
  return static_cast<std::int64_t>(fewest);
}

}  // namespace stepscope
