#include "app/viewer/loader.h"

#include <QFile>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "model/sources/command_queue.h"
#include "model/sources/detail_choice.h"
#include "model/sources/shared_sink.h"
#include "model/sources/source.h"
#include "model/store/snapshot_pace.h"
#include "model/store/store.h"
#include "widgets/shared/text.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kFrameInterval{33};

LoadState state_of(SourceState state) {
  if (state == SourceState::Loading) return LoadState::Loading;
  return state == SourceState::Live ? LoadState::Live : LoadState::Stalled;
}

}  // namespace

// All sources fill one store, which aligns their clocks, merges their shards and keeps them in one budget.
struct Loader::Shared {
  void publish() {
    SnapshotPtr old;  // Freed outside the locks.
    const auto sink_lock = sink.lock();
    SnapshotPtr fresh = store.snapshot();
    const std::scoped_lock lock(mutex);
    old = std::exchange(snapshot, std::move(fresh));
  }

  SnapshotPtr latest() {
    const std::scoped_lock lock(mutex);
    return snapshot;
  }

  Store store;
  SharedSink sink{store};
  DetailChoice detail_choice;
  std::mutex mutex;
  SnapshotPtr snapshot = store.snapshot();
};

// The thread overwrites one slot and the GUI looks at it when it has time, so nothing can queue up.
class Loader::Reader {
 public:
  struct Latest {
    SourceProgress progress;
    LoadState state = LoadState::Loading;
    QString error;
  };

  Reader(Shared& shared, std::size_t number, const QString& source, Follow follow)
      : shared_(shared),
        sink_(shared.sink, number),
        thread_([this, name = QFile::encodeName(source).toStdString(), follow](std::stop_token stop) {
          read(name, follow, stop);
        }) {}

  void stop() { thread_.request_stop(); }
  CommandQueue& commands() { return commands_; }

  Latest latest() const {
    const std::scoped_lock lock(mutex_);
    return latest_;
  }

 private:
  void read(const std::string& source, Follow follow, const std::stop_token& stop) {
    Latest now;
    SnapshotPace pace;
    const auto on_progress = [&](const SourceProgress& progress) {
      now.progress = progress;
      pace.when_due([&] {
        now.state = state_of(progress.state);
        publish(now);
      });
    };
    try {
      read_source(source, sink_,
                  {.follow = follow == Follow::Yes,
                   .stop = stop,
                   .on_progress = on_progress,
                   .commands = &commands_,
                   .detail_choice = &shared_.detail_choice});
      now.state = stop.stop_requested() ? LoadState::Cancelled : LoadState::Finished;
    } catch (const std::exception& error) {
      now.state = LoadState::Failed;
      now.error = display_text(error.what());
    }
    publish(now);
  }

  void publish(const Latest& now) {
    shared_.publish();
    const std::scoped_lock lock(mutex_);
    latest_ = now;
  }

  Shared& shared_;
  SharedSink::Inlet sink_;
  mutable std::mutex mutex_;
  Latest latest_;
  CommandQueue commands_;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

Loader::Loader(QStringList sources, Follow follow)
    : sources_(std::move(sources)), shared_(std::make_unique<Shared>()) {
  snapshot_ = shared_->latest();
  for (const QString& source : std::as_const(sources_)) {
    readers_.push_back(std::make_unique<Reader>(*shared_, readers_.size(), source, follow));
  }
  connect(&timer_, &QTimer::timeout, this, &Loader::collect);
  // A lone reader sets the pace by itself, so looking more often only shortens the wait.
  timer_.start(readers_.size() == 1 ? kFrameInterval / 4 : kFrameInterval);
}

Loader::~Loader() { cancel(); }

void Loader::cancel() {
  for (const auto& reader : readers_) reader->stop();
}

void Loader::send(StreamId process, const Command& command) {
  const auto source = shared_->sink.source_of(process);
  if (source && LoadStatus{readers_[*source]->latest().state}.reading())
    readers_[*source]->commands().push(process, command);
}

void Loader::want_detail_of(std::span<const StreamId> processes) {
  std::vector<StreamId> all;
  for (const auto& process : snapshot_->processes) all.push_back(process->stream);
  if (!processes.empty()) shared_->detail_choice.choose(processes, all);
}

QString Loader::location(qsizetype source) const {
  const std::string path = readers_[source]->latest().progress.capture_path;
  return path.empty() ? sources_[source] : QFile::decodeName(path.c_str());
}

qsizetype Loader::source_of(StreamId stream) const {
  return static_cast<qsizetype>(shared_->sink.source_of(stream).value_or(0));
}

void Loader::collect() {
  LoadStatus status{.state = LoadState::Finished};
  for (const auto& reader : readers_) {
    const Reader::Latest latest = reader->latest();
    status.state = std::min(status.state, latest.state);
    status.bytes_done += latest.progress.bytes_done;
    status.bytes_total += latest.progress.bytes_total;
    if (!latest.error.isEmpty()) status.errors << latest.error;
  }
  if (!status.reading()) timer_.stop();
  SnapshotPtr snapshot = shared_->latest();  // After the states, so that a finished source is all in it.
  if (snapshot == snapshot_ && status == status_) return;
  snapshot_ = std::move(snapshot);
  status_ = std::move(status);
  Q_EMIT changed();
}

}  // namespace stepscope
