#include "capture/recorder/recorder.h"

#include <pthread.h>

#include "capture/publish/signals_blocked.h"
#include "capture/recorder/clock.h"
#include "capture/recorder/current.h"
#include "capture/recorder/drain.h"
#include "capture/recorder/tensors/tensor_sender.h"
#include "capture/recorder/warning.h"

namespace stepscope {
namespace {

// The smallest operators write about 150 MB/s, so this covers a stall of a third of a second or more.
constexpr std::size_t kBufferLimitBytes = std::size_t{64} << 20;
// Short enough in a detailed step that blocks are reused while they are still in the cache.
constexpr std::chrono::milliseconds kDetailedDrainInterval{4};
constexpr std::chrono::milliseconds kLightDrainInterval{25};
constexpr std::int64_t kFlushIntervalNs = 50'000'000;

}  // namespace

Recorder::Recorder(const ss_options& options)
    : destination_(std::make_unique<Destination>(options)),
      publisher_(std::make_unique<Publisher>(PublisherOptions{
          destination_->capture_path, destination_->address, warn_once, destination_->max_bytes})),
      capture_path(destination_->capture_path),
      address(destination_->address),
      torch(*options.torch),
      front_end(options.front_end),
      log(torch, describe_this_process(torch.version, destination_->settings), kBufferLimitBytes,
          destination_->settings),
      tracker(torch, front_end, log) {}

void Recorder::start(ThreadWriter& writer) {
  const std::lock_guard lock(tracker_mutex);
  {
    const SignalsBlocked blocked;
    drain_thread_ = std::thread([this] { without_exceptions([this] { drain_until_stopped(); }); });
  }
  pthread_setname_np(drain_thread_.native_handle(), "stepscope-drain");
  torch.observe_allocations(true);
  tracker.start(writer);
}

bool Recorder::wait_for_next_drain() {
  std::unique_lock lock(stop_mutex_);
  const auto interval = log.detailed ? kDetailedDrainInterval : kLightDrainInterval;
  return !stop_requested_.wait_for(lock, interval, [this] { return stopping_; });
}

// Under the tracker's lock.
void Recorder::pass_on_commands(TensorSender& sender) {
  for (const Command& command : publisher_->take_commands()) {
    if (const auto* tiles = std::get_if<FetchTiles>(&command)) sender.send(*tiles);
    if (const auto* fetch = std::get_if<FetchTensor>(&command)) tracker.keeper.fetch(fetch->tensor);
    tracker.journal.obey(command);
  }
}

void Recorder::drain_until_stopped() {
  Drain drain(log, {[this](const Definitions& definitions) { publisher_->publish(definitions); },
                    [this](Summary summary) { publisher_->publish(std::move(summary)); },
                    [this](const Detail& detail) { return publisher_->publish(detail); }});
  TensorSender sender([this](const TensorBatch& batch, CopyReason reason, bool replaces) {
    publisher_->publish(batch, reason, replaces);
  });
  // Returns whether the recording has ended.
  const auto flush = [&](std::unique_lock<std::recursive_mutex> lock) {
    pass_on_commands(sender);
    std::vector<RawCopyPtr> copies = tracker.keeper.take();
    Summary summary = tracker.journal.take();
    lock.unlock();
    const bool ended = summary.ended;
    drain.flush(std::move(summary));  // First, so that a copy follows the definitions that it uses.
    sender.send(std::move(copies));
    return ended;
  };
  const std::shared_ptr<ThreadWriter> own_writer = log.add_this_thread();
  std::int64_t last_flush_ns = 0;
  while (wait_for_next_drain()) {
    // A gradient pass holds the lock for long, and events must be drained meanwhile.
    std::unique_lock lock(tracker_mutex, std::defer_lock);
    const std::int64_t unflushed_ns = now_ns() - last_flush_ns;
    if (unflushed_ns < kFlushIntervalNs || !lock.try_lock()) {
      if (unflushed_ns < 2 * kFlushIntervalNs) {
        drain.read_events();
      } else {
        drain.flush_spans();
        last_flush_ns = now_ns() - kFlushIntervalNs;
      }
      continue;
    }
    if (current_recording() != 0) tracker.journal.tick(*own_writer);
    last_flush_ns = now_ns();
    if (flush(std::move(lock))) return;
  }
  flush(std::unique_lock(tracker_mutex));
}

void Recorder::stop() {
  torch.observe_operators(false);
  torch.observe_allocations(false);
  log.gpu.stop();  // Still running after a failure.
  {
    const std::lock_guard lock(stop_mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  if (drain_thread_.joinable()) drain_thread_.join();
  publisher_.reset();
  destination_.reset();
  log.storages.close();
  log.pool.release_spare_blocks();
}

}  // namespace stepscope
