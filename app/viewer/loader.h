// Reads sources, each on a thread of its own, and hands the newest snapshot to the GUI thread.
#pragma once

#include <QObject>
#include <QStringList>
#include <QTimer>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "model/format/commands.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Of several sources, the one that comes first here speaks for all.
enum class LoadState : std::uint8_t { Loading, Live, Stalled, Cancelled, Failed, Finished };

struct LoadStatus {
  LoadState state = LoadState::Loading;
  std::uint64_t bytes_done = 0;
  std::uint64_t bytes_total = 0;  // 0 when unknown.
  QStringList errors;

  bool reading() const { return state <= LoadState::Stalled; }
  bool live() const { return state == LoadState::Live || state == LoadState::Stalled; }
  bool operator==(const LoadStatus&) const = default;
};

class Loader : public QObject {
  Q_OBJECT

 public:
  enum class Follow : bool { No, Yes };

  Loader(QStringList sources, Follow follow);
  ~Loader() override;

  void cancel();                                             // What was read stays.
  void send(StreamId process, const Command& command);       // To the live source that has the process.
  void want_detail_of(std::span<const StreamId> processes);  // Other live ones send only their summaries.

  const QStringList& sources() const { return sources_; }
  const SnapshotPtr& snapshot() const { return snapshot_; }  // Of all sources together; never null.
  const LoadStatus& status() const { return status_; }

  // The capture's folder or file where it is on this machine, and otherwise its address.
  QString location(qsizetype source) const;
  qsizetype source_of(StreamId stream) const;  // The first source, for an unknown stream.

 Q_SIGNALS:
  void changed();

 private:
  class Reader;
  struct Shared;

  void collect();

  QStringList sources_;
  std::unique_ptr<Shared> shared_;
  std::vector<std::unique_ptr<Reader>> readers_;
  SnapshotPtr snapshot_ = std::make_shared<Snapshot>();
  LoadStatus status_;
  QTimer timer_;
};

}  // namespace stepscope
