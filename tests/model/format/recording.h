// A stand-in trainer and viewer round the real Publisher and read_source().
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "capture/publish/publisher.h"
#include "model/format/frame.h"
#include "model/sources/source.h"
#include "tests/model/format/random_records.h"

namespace stepscope {

// The records of one stream. Details are sorted, since they may come in any order.
struct StreamRecords {
  std::vector<Definitions> definitions;
  std::vector<Summary> summaries;
  std::vector<Detail> details;
  bool operator==(const StreamRecords&) const = default;
};

class Recording final : public RecordSink {
 public:
  void add(StreamId stream, Definitions definitions) override;
  void add(StreamId stream, Summary summary) override;
  void add(StreamId stream, Detail detail) override;
  void add(Repair repair) override { repairs[repair.kind] += repair.count; }

  // Throws unless there is exactly one stream.
  const StreamRecords& only_stream() const;
  bool has_stream(const StreamRecords& records) const;

  std::map<StreamId, StreamRecords> streams;
  std::map<std::string, std::uint64_t> repairs;
};

Recording read_recording(const std::string& source, const ReadOptions& options = {});

// The message of the Error that `action` throws; empty if it throws none.
std::string error_of(const std::function<void()>& action);

// False if the condition is still unmet after a minute.
bool eventually(const std::function<bool()>& condition);

std::string read_bytes(const std::string& path);
void write_bytes(const std::string& path, std::string_view bytes);
std::vector<Frame> split_frames(std::string_view bytes);
std::string join_frames(const std::vector<Frame>& frames);

// A private folder that holds an empty capture folder, with room for sockets.
class Workspace {
 public:
  Workspace();
  ~Workspace();

  const std::string& folder() const { return folder_; }
  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string capture() const { return path("capture"); }
  std::string address() const { return "ipc://" + path("run"); }
  // The capture's files whose names contain `part`, sorted.
  std::vector<std::string> segments(const std::string& part) const;

 private:
  std::string folder_;
};

// Small segments and a small cache, so that a few steps reach every path.
PublisherOptions small_options(const std::string& capture_path, const std::string& address = "");

class FakeTrainer {
 public:
  explicit FakeTrainer(PublisherOptions options, std::uint64_t seed = 1);

  // Each is a Detail and a Summary, and every fourth has Definitions too.
  void run_steps(int count, std::size_t spans_per_step = 20);
  void finish();
  // Until all that was published can be read from the folder.
  bool wait_for_disk() const;

  const StreamRecords& published() const { return published_; }
  std::vector<std::string> warnings() const;

 private:
  void publish(Summary summary);

  std::string capture_path_;
  RandomRecords random_;
  StreamRecords published_;
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::optional<Publisher> publisher_;
};

// Follows a source on a thread of its own.
class Follower {
 public:
  // `on_frame` runs on that thread, and may hold it up.
  explicit Follower(const std::string& source, std::function<void()> on_frame = {});

  bool wait_for_frames(std::size_t count) const {
    return eventually([&] { return frames_ >= count; });
  }
  bool wait_for_state(SourceState state) const {
    return eventually([&] { return state_ == state; });
  }
  bool has_returned() const { return has_returned_; }
  void stop() { thread_.request_stop(); }

  // Waits for read_source() to return. Throws if it threw, or never returns.
  const Recording& result();

 private:
  Recording recording_;
  std::string error_;
  std::atomic<std::size_t> frames_ = 0;
  std::atomic<SourceState> state_ = SourceState::Loading;
  std::atomic<bool> has_returned_ = false;
  std::jthread thread_;
};

std::size_t frame_count(const StreamRecords& records);

}  // namespace stepscope
