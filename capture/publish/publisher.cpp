#include "capture/publish/publisher.h"

#include <array>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>

#include "capture/publish/background_thread.h"
#include "capture/publish/frame_log.h"
#include "capture/publish/viewer_server.h"
#include "model/format/error.h"
#include "model/format/stream_encoder.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kIdleWait{1000};
// Summaries have this much room beyond the detail's, and are dropped only when the disk has hung.
constexpr std::size_t kSummaryReserveBytes = std::size_t{64} << 20;

enum class Failure : std::uint8_t { Encoding, Disk, HungDisk, Socket, Count };

// Training may change its working folder.
std::string absolute_path(const std::string& path) {
  std::error_code error;
  std::string result = std::filesystem::absolute(path, error);
  if (error)
    throw Error("cannot write the capture " + path + ": " + error.message() + "; choose another place");
  return result;
}

}  // namespace

class Publisher::Impl {
 public:
  explicit Impl(PublisherOptions options)
      : options_(std::move(options)),
        capture_path_(absolute_path(options_.capture_path)),
        encoder_(stream_),
        log_(capture_path_, stream_, options_.segment_bytes, options_.recent_bytes) {
    if (!options_.address.empty()) {
      attempt(Failure::Socket, [&] {
        server_.emplace(options_.address, log_, stream_, capture_path_, options_.viewer_expiry);
      });
    }
    thread_.start([this] { run(); });
  }

  void publish(const Definitions& definitions) {
    attempt(Failure::Encoding, [&] { enqueue(encoder_.encode(definitions)); });
  }

  void publish(Summary summary) {
    attempt(Failure::Encoding, [&] {
      const bool has_room = summary.ended || queued_bytes_ < options_.queue_bytes + kSummaryReserveBytes;
      // Numbered even when dropped, so that readers see the gap.
      std::vector<Frame> frames = encoder_.encode(std::move(summary));
      if (has_room) return enqueue(std::move(frames));
      warn_once(Failure::HungDisk, "the capture's disk is not responding, so steps are missing from it");
    });
  }

  bool publish(const Detail& detail) {
    return queued_bytes_ < options_.queue_bytes &&
           attempt(Failure::Encoding, [&] { enqueue(encoder_.encode(detail)); });
  }

 private:
  void enqueue(std::vector<Frame> frames) {
    {
      const std::scoped_lock lock(mutex_);
      for (Frame& frame : frames) {
        queue_.push_back(std::make_shared<const Frame>(std::move(frame)));
        queued_bytes_ += queue_.back()->bytes.size();
      }
    }
    thread_.wake();
  }

  void run() noexcept {
    while (true) {
      thread_.clear_wake();
      const bool is_last_round = thread_.stopping();
      write_queue();
      if (server_ && !attempt(Failure::Socket, [&] { serve_and_wait(is_last_round); })) server_.reset();
      if (is_last_round) return;
      if (!server_) thread_.sleep(kIdleWait);
    }
  }

  void write_queue() {
    std::vector<FramePtr> frames;
    {
      const std::scoped_lock lock(mutex_);
      frames.swap(queue_);
    }
    for (FramePtr& frame : frames) {
      attempt(Failure::Disk, [&] { log_.append(frame); });
      queued_bytes_ -= frame->bytes.size();
      frame.reset();
    }
  }

  void serve_and_wait(bool is_last_round) {
    if (!server_->serve() && !is_last_round) server_->wait(thread_.wake_descriptor(), kIdleWait);
  }

  bool attempt(Failure failure, const auto& action) noexcept {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      warn_once(failure, error.what());
      return false;
    }
  }

  void warn_once(Failure failure, const char* message) noexcept {
    if (warned_[raw(failure)].exchange(true) || !options_.warn) return;
    try {
      options_.warn(message);
    } catch (...) {  // NOLINT(bugprone-empty-catch): there is no one left to tell.
    }
  }

  const PublisherOptions options_;
  const std::string capture_path_;
  const StreamId stream_ = random_stream_id();
  std::array<std::atomic<bool>, raw(Failure::Count)> warned_{};

  StreamEncoder encoder_;  // The caller's thread.

  std::mutex mutex_;
  std::vector<FramePtr> queue_;
  std::atomic<std::size_t> queued_bytes_ = 0;

  FrameLog log_;  // The background thread, as is the server.
  std::optional<ViewerServer> server_;
  BackgroundThread thread_;
};

Publisher::Publisher(PublisherOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Publisher::~Publisher() = default;

void Publisher::publish(const Definitions& definitions) { impl_->publish(definitions); }

void Publisher::publish(Summary summary) { impl_->publish(std::move(summary)); }

bool Publisher::publish(const Detail& detail) { return impl_->publish(detail); }

}  // namespace stepscope
