#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include <chrono>
#include <exception>
#include <utility>
#include <vector>

#include "capture/recorder/abi_distributed.h"
#include "capture/torch/torch_release.h"

namespace stepscope::shim {

// Gloo's sends, receives and some of its reduce-scatters have no future: they complete inside wait(). This
// stands in for such a work, passes every call on, and sees wait() return.
class WaitedWork final : public c10d::Work {
 public:
  WaitedWork(c10::intrusive_ptr<c10d::Work> work, ss_call call)
      : Work(-1, work->retrieveOpType()), work_(std::move(work)), call_(call) {}
  ~WaitedWork() override { ss_collective_end(call_, SS_ISSUED); }

  bool wait(std::chrono::milliseconds timeout) override {
    try {
      const bool completed = work_->wait(timeout);
      ss_collective_end(call_, completed ? SS_COMPLETED : SS_FAILED);
      return completed;
    } catch (...) {
      ss_collective_end(call_, SS_FAILED);
      throw;
    }
  }

  bool isCompleted() override { return work_->isCompleted(); }
  bool isSuccess() const override { return work_->isSuccess(); }
  std::exception_ptr exception() const override { return work_->exception(); }
  int sourceRank() const override { return work_->sourceRank(); }
  std::vector<at::Tensor> result() override { return work_->result(); }
  void synchronize() override { work_->synchronize(); }
  void abort() override { work_->abort(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return work_->getFuture(); }
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override { return work_->getFutureResult(); }
  float getDuration() const override { return work_->getDuration(); }
  uint64_t getSequencenumber() const override { return work_->getSequencenumber(); }
#if STEPSCOPE_TORCH_SINCE(2, 9)
  void blockCurrentStream() override { work_->blockCurrentStream(); }
#endif
#if STEPSCOPE_TORCH_SINCE(2, 14)
  std::chrono::milliseconds getTimeout() const override { return work_->getTimeout(); }
#endif
#if STEPSCOPE_TORCH_SINCE(2, 16)
  bool hasFutureResult() const override { return work_->hasFutureResult(); }
#endif

 private:
  c10::intrusive_ptr<c10d::Work> work_;
  ss_call call_;
};

}  // namespace stepscope::shim
