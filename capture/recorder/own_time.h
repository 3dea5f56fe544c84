// The time that training threads spend in the step tracker. Used under its lock.
#pragma once

#include <cstdint>
#include <utility>

#include "capture/recorder/clock.h"

namespace stepscope {

class OwnTime {
 public:
  // These nest, since a front end calls back while it lists the parameters.
  class Scope {
   public:
    Scope(OwnTime& time, bool counts) : time_(counts && time.since_ns_ == 0 ? &time : nullptr) {
      if (time_) time_->since_ns_ = now_ns();
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (time_) time_->total_ns_ += now_ns() - std::exchange(time_->since_ns_, 0);
    }

   private:
    OwnTime* time_;
  };

  std::int64_t take_until(std::int64_t time_ns) {
    if (since_ns_ != 0) total_ns_ += time_ns - std::exchange(since_ns_, time_ns);
    return std::exchange(total_ns_, 0);
  }

 private:
  std::int64_t since_ns_ = 0;
  std::int64_t total_ns_ = 0;
};

}  // namespace stepscope
