#include "capture/publish/publisher.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <mutex>
#include <optional>

#include "capture/publish/background_thread.h"
#include "capture/publish/disk_thread.h"
#include "capture/publish/live_log.h"
#include "capture/publish/viewer_server.h"
#include "capture/publish/warnings.h"
#include "model/format/error.h"
#include "model/format/stream_encoder.h"
#include "model/format/tensor_codec.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kIdleWait{1000};
// Summaries have this much room beyond the detail's, and are dropped only when the disk has hung.
constexpr std::size_t kSummaryReserveBytes = std::size_t{64} << 20;
// Before the definitions are restated. Every segment repeats them.
constexpr std::uint64_t kLeastDefinitionGrowthBytes = std::uint64_t{4} << 10;
constexpr std::uint64_t kMostDefinitionGrowthBytes = std::uint64_t{256} << 10;
constexpr std::size_t kMostWaitingCommands = 4096;

// Training may change its working folder.
PublisherOptions with_absolute_path(PublisherOptions options) {
  std::error_code error;
  const std::string path = options.capture_path;
  options.capture_path = std::filesystem::absolute(path, error);
  if (error)
    throw Error("cannot write the capture " + path + ": " + error.message() + "; choose another place");
  return options;
}

}  // namespace

class Publisher::Impl {
 public:
  explicit Impl(PublisherOptions options)
      : options_(with_absolute_path(std::move(options))),
        warnings_(std::make_shared<Warnings>(options_.warn)),
        encoder_(stream_),
        disk_(options_, stream_, warnings_, [this] { socket_thread_.wake(); }),
        log_(disk_, options_.recent_bytes) {
    if (options_.address.empty()) return;
    is_serving_ = warnings_->attempt(Failure::Socket, [&] {
      server_.emplace(options_.address, log_, stream_, options_.capture_path, options_.viewer_expiry);
      socket_thread_.start([this] { serve(); });
    });
    if (!is_serving_) server_.reset();
  }

  // The disk first: a viewer reads the folder as soon as the socket closes.
  ~Impl() { disk_.close(); }

  void publish(const Definitions& definitions) {
    warnings_->attempt(Failure::Encoding, [&] {
      enqueue(encoder_.encode(definitions));
      enqueue(definitions_.restate_if_due(
          encoder_,
          std::clamp(options_.max_bytes / 256, kLeastDefinitionGrowthBytes, kMostDefinitionGrowthBytes)));
      definition_frames_ = definitions_.count();
    });
  }

  void publish(Summary summary) {
    warnings_->attempt(Failure::Encoding, [&] {
      const bool has_room =
          summary.ended || disk_.queued_bytes() < options_.queue_bytes + kSummaryReserveBytes;
      std::vector<Frame> frames = encoder_.encode(std::move(summary));
      if (has_room) return enqueue(std::move(frames));
      warnings_->once(Failure::HungDisk, kHungDiskWarning);
      for (Frame& frame : frames) offer_to_viewers(std::make_shared<const Frame>(std::move(frame)));
    });
  }

  bool publish(const Detail& detail) {
    return disk_.queued_bytes() < options_.queue_bytes && warnings_->attempt(
                                                              Failure::Encoding,
                                                              [&] {
                                                                std::vector<Frame> frames =
                                                                    encoder_.encode(detail);
                                                                disk_.indexer().describe(detail, frames);
                                                                enqueue(std::move(frames));
                                                              });
  }

  void publish(const TensorBatch& batch, CopyReason reason, bool replaces) {
    warnings_->attempt(Failure::Encoding, [&] {
      TensorFrame tensors{std::make_shared<const Frame>(encode(batch)), reason,
                          batch.heads.empty() ? TensorPlacement::Continues : TensorPlacement::Begins};
      if (replaces) tensors.placement = TensorPlacement::Replaces;
      if (disk_.wait_for_tensor_room()) {
        disk_.write(tensors);
      } else {
        warnings_->once(Failure::HungDisk, kHungDiskWarning);
      }
      offer_to_viewers(std::move(tensors.frame));
    });
  }

  std::vector<Command> take_commands() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(commands_, {});
  }

 private:
  Frame encode(const TensorBatch& batch) {
    const std::string_view payload = encode_payload(batch, tensor_buffer_);
    if (!is_consistent(batch) || payload.size() > kMaxPayloadBytes)
      throw Error("a tensor with impossible sizes was left out of the capture; please report this");
    FrameHeader header{.kind = FrameKind::Tensor,
                       .stream = stream_,
                       .sequence = tensor_frames_++,
                       .definition_frames = definition_frames_};
    if (!batch.heads.empty()) {
      const auto [earliest, latest] = std::ranges::minmax_element(batch.heads, {}, &CopyHead::time_ns);
      header.begin_ns = earliest->time_ns;
      header.end_ns = latest->time_ns;
    }
    return tensor_compressor_.frame(header, payload);
  }

  void enqueue(std::vector<Frame> frames) {
    for (Frame& frame : frames) {
      FramePtr shared = std::make_shared<const Frame>(std::move(frame));
      if (shared->header.kind == FrameKind::Definitions) definitions_.add(shared);
      disk_.write(shared);
      offer_to_viewers(std::move(shared));
    }
  }

  void offer_to_viewers(FramePtr frame) {
    {
      const std::scoped_lock lock(mutex_);
      if (!is_serving_ || has_socket_failed_) return;
      new_frames_.push_back(std::move(frame));
    }
    socket_thread_.wake();
  }

  void serve() noexcept {
    warnings_->attempt(Failure::Socket, [this] {
      while (serve_once()) {
      }
    });
    server_.reset();
    const std::scoped_lock lock(mutex_);
    has_socket_failed_ = true;
  }

  // False after the last round.
  bool serve_once() {
    socket_thread_.clear_wake();
    const bool is_last_round = socket_thread_.stopping();
    std::vector<FramePtr> frames;
    {
      const std::scoped_lock lock(mutex_);
      frames.swap(new_frames_);
    }
    for (FramePtr& frame : frames) log_.add(std::move(frame));

    const bool has_more = server_->serve();
    for (const Command& command : server_->take_commands()) {
      const std::scoped_lock lock(mutex_);
      if (commands_.size() < kMostWaitingCommands) commands_.push_back(command);
    }
    if (!has_more && !is_last_round) server_->wait(socket_thread_.wake_descriptor(), kIdleWait);
    return !is_last_round;
  }

  const PublisherOptions options_;
  const StreamId stream_ = random_stream_id();
  const std::shared_ptr<Warnings> warnings_;
  bool is_serving_ = false;

  StreamEncoder encoder_;  // The caller's thread.
  DefinitionLog definitions_;
  std::atomic<std::uint64_t> definition_frames_ = 0;  // Queued so far.

  Compressor tensor_compressor_;  // The thread that publishes tensors, as are the next two.
  std::string tensor_buffer_;
  std::uint64_t tensor_frames_ = 0;

  std::mutex mutex_;
  std::vector<FramePtr> new_frames_;
  std::vector<Command> commands_;
  bool has_socket_failed_ = false;

  DiskThread disk_;
  LiveLog log_;  // The socket's thread, as is the server.
  std::optional<ViewerServer> server_;
  BackgroundThread socket_thread_;
};

Publisher::Publisher(PublisherOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Publisher::~Publisher() = default;

void Publisher::publish(const Definitions& definitions) { impl_->publish(definitions); }

void Publisher::publish(Summary summary) { impl_->publish(std::move(summary)); }

bool Publisher::publish(const Detail& detail) { return impl_->publish(detail); }

void Publisher::publish(const TensorBatch& batch, CopyReason reason, bool replaces) {
  impl_->publish(batch, reason, replaces);
}

std::vector<Command> Publisher::take_commands() { return impl_->take_commands(); }

}  // namespace stepscope
