#include "capture/publish/disk_thread.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <variant>

#include "capture/publish/background_thread.h"

namespace stepscope {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kTensorQueueBytes = std::size_t{8} << 20;
// Patience is counted in slices, so that the time for which the whole process was stopped is not blamed on
// the disk.
constexpr int kSlicesOfPatience = 50;
constexpr int kMostSlicesInWait = 12 * kSlicesOfPatience;  // For a disk that is alive but all too slow.

struct PendingRead {
  DiskThread::Read read;
  std::promise<std::vector<FramePtr>> result;
};

using Task = std::variant<FramePtr, TensorFrame, PendingRead>;

}  // namespace

class DiskThread::Work {
 public:
  Work(const PublisherOptions& options, StreamId stream, std::shared_ptr<Warnings> warnings,
       std::function<void()> on_read)
      : warnings_(std::move(warnings)),
        patience_(options.disk_patience),
        on_read_(std::move(on_read)),
        log_(std::in_place, options, stream) {}

  void push(Task task) {
    {
      const std::scoped_lock lock(mutex_);
      const Task& queued = tasks_.emplace_back(std::move(task));
      if (const auto* frame = std::get_if<FramePtr>(&queued)) queued_bytes += (*frame)->bytes.size();
      if (const auto* copy = std::get_if<TensorFrame>(&queued)) tensor_bytes_ += copy->frame->bytes.size();
    }
    task_added_.notify_one();
  }

  void run() {
    while (std::optional<Task> task = next_task()) {
      std::visit([this](auto& each) { perform(each); }, *task);
      total_bytes = log_->total_bytes();
      const std::scoped_lock lock(mutex_);
      ++tasks_done_;
      task_began_at_.reset();
      if (const auto* copy = std::get_if<TensorFrame>(&*task)) {
        tensor_bytes_ -= copy->frame->bytes.size();
        awaited_changed_.notify_all();
      }
      if (std::holds_alternative<PendingRead>(*task) && !closing_) on_read_();
    }
    log_.reset();  // Closing a file can hang too.
    const std::scoped_lock lock(mutex_);
    finished_ = true;
    awaited_changed_.notify_all();
  }

  bool wait_for_tensor_room() {
    std::unique_lock lock(mutex_);
    return await(lock, [this] { return tensor_bytes_ < kTensorQueueBytes; });
  }

  bool has_hung() {
    const std::scoped_lock lock(mutex_);
    return task_began_at_ && Clock::now() - *task_began_at_ > patience_;
  }

  // False if the disk has hung.
  bool finish() {
    std::unique_lock lock(mutex_);
    closing_ = true;
    task_added_.notify_one();
    if (await(lock, [this] { return finished_; })) return true;
    std::erase_if(tasks_, [](const Task& task) { return !std::holds_alternative<PendingRead>(task); });
    warnings_->once(Failure::HungDisk, kHungDiskWarning);
    warnings_->silence();
    return false;
  }

  SegmentIndexer& indexer() { return log_->indexer(); }

  FramePtr evicted() {
    const std::scoped_lock lock(mutex_);
    return evicted_;
  }

  std::atomic<std::size_t> queued_bytes = 0;
  std::atomic<std::uint64_t> total_bytes = 0;

 private:
  std::optional<Task> next_task() {
    std::unique_lock lock(mutex_);
    task_added_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return std::nullopt;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    task_began_at_ = Clock::now();
    return task;
  }

  void perform(const FramePtr& frame) {
    warnings_->attempt(Failure::Disk, [&] { log_->append(frame); });
    note_evicted();
    queued_bytes -= frame->bytes.size();
  }

  void perform(const TensorFrame& frame) {
    warnings_->attempt(Failure::Disk, [&] {
      if (!log_->append(frame) || frame.reason != CopyReason::Snapshot) return;
      warnings_->once(Failure::SnapshotBudget,
                      "the snapshots have filled their part of the capture, so the oldest are being removed; "
                      "narrow --snapshot, or raise --snapshot-every");
    });
  }

  void perform(PendingRead& pending) {
    std::vector<FramePtr> frames;
    warnings_->attempt(Failure::Disk, [&] { frames = pending.read(*log_); });
    note_evicted();
    pending.result.set_value(std::move(frames));
  }

  void note_evicted() {
    const std::scoped_lock lock(mutex_);
    evicted_ = log_->evicted();
  }

  // A task that has used up one waiter's patience is not waited for again.
  bool await(std::unique_lock<std::mutex>& lock, const auto& is_met) {
    int idle_slices = 0;
    for (int slices = 0; !is_met(); ++slices) {
      if (idle_slices == kSlicesOfPatience) hung_task_ = tasks_done_;
      if (hung_task_ == tasks_done_ || slices == kMostSlicesInWait) return false;
      const std::uint64_t done_before = tasks_done_;
      awaited_changed_.wait_for(lock, patience_ / kSlicesOfPatience, is_met);
      idle_slices = tasks_done_ == done_before ? idle_slices + 1 : 0;
    }
    return true;
  }

  const std::shared_ptr<Warnings> warnings_;
  const std::chrono::microseconds patience_;
  const std::function<void()> on_read_;
  std::optional<FrameLog> log_;  // The thread's own.

  std::mutex mutex_;
  std::condition_variable task_added_;
  std::condition_variable awaited_changed_;
  std::deque<Task> tasks_;
  FramePtr evicted_;
  std::size_t tensor_bytes_ = 0;
  std::uint64_t tasks_done_ = 0;
  std::optional<Clock::time_point> task_began_at_;
  std::optional<std::uint64_t> hung_task_;
  bool closing_ = false;
  bool finished_ = false;
};

DiskThread::DiskThread(const PublisherOptions& options, StreamId stream, std::shared_ptr<Warnings> warnings,
                       std::function<void()> on_read)
    : work_(std::make_shared<Work>(options, stream, std::move(warnings), std::move(on_read))),
      thread_(start_guest_thread("stepscope-disk", [work = work_] { work->run(); })) {}

SegmentIndexer& DiskThread::indexer() { return work_->indexer(); }

void DiskThread::write(FramePtr frame) { work_->push(std::move(frame)); }

void DiskThread::write(TensorFrame frame) { work_->push(std::move(frame)); }

bool DiskThread::wait_for_tensor_room() { return work_->wait_for_tensor_room(); }

std::future<std::vector<FramePtr>> DiskThread::read(Read read) {
  PendingRead pending{std::move(read)};
  std::future<std::vector<FramePtr>> result = pending.result.get_future();
  work_->push(std::move(pending));
  return result;
}

bool DiskThread::has_hung() const { return work_->has_hung(); }

std::size_t DiskThread::queued_bytes() const { return work_->queued_bytes; }

std::uint64_t DiskThread::total_bytes() const { return work_->total_bytes + work_->queued_bytes; }

FramePtr DiskThread::evicted() const { return work_->evicted(); }

void DiskThread::close() {
  if (!thread_.joinable()) return;
  if (work_->finish()) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

FramePtr first_from(const FrameLog& log, FrameKind kind, std::uint64_t sequence,
                    FrameLog::Bookmark& bookmark) {
  if (kind == FrameKind::Tensor) {
    SequenceSet none;
    return log.tensors().take_next(sequence, log.tensors().count(), none);
  }
  return kind == FrameKind::Summary ? log.find_summary(sequence, bookmark)
                                    : log.find_detail(sequence, bookmark);
}

}  // namespace stepscope
