// Runs one piece of work at a time off the GUI thread and hands its result back. The newest request wins.
#pragma once

#include <QObject>
#include <QThreadPool>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

namespace stepscope {

// `work(std::stop_token)` returns a result and must own what it reads: capture a snapshot, never a widget.
// `deliver(result)` runs on the GUI thread, and never after cancel() or destruction.
class BackgroundJob {
 public:
  BackgroundJob();
  ~BackgroundJob();  // Stops the work and waits for it.

  // Stops what is running and drops its result. For a new question.
  template <typename Work, typename Deliver>
  void start(Work work, Deliver deliver) {
    cancel();
    refresh(std::move(work), std::move(deliver));
  }

  // Lets what is running deliver first, and replaces what waits. For the same question about newer data,
  // which in a live run would otherwise never be answered.
  template <typename Work, typename Deliver>
  void refresh(Work work, Deliver deliver) {
    submit([work = std::move(work), deliver = std::move(deliver)](std::stop_token stop) mutable -> Delivery {
      auto result = std::make_shared<decltype(work(stop))>(work(stop));
      return [deliver, result]() mutable { deliver(std::move(*result)); };
    });
  }

  void cancel();
  bool busy() const { return running_; }
  static bool any_busy();  // A screenshot waits until this is false.

 private:
  using Delivery = std::function<void()>;
  using Task = std::function<Delivery(std::stop_token)>;

  void submit(Task task);
  void run_waiting();
  void finish(std::uint64_t number, const Delivery& delivery);
  void set_running(bool running);

  QObject receiver_;
  QThreadPool pool_;
  Task waiting_;
  std::stop_source stop_;
  std::uint64_t wanted_number_ = 0;
  bool running_ = false;
};

// How long to wait before repeating, for newer data, work that began then and has just ended.
std::chrono::milliseconds rest_after_work(std::chrono::steady_clock::time_point began);

}  // namespace stepscope
