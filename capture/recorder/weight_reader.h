// Reads weights before their update, and measures the update when the step has ended.
// Used under the step tracker's lock.
#pragma once

#include <map>
#include <span>

#include "capture/recorder/device_reader.h"
#include "capture/recorder/journal.h"
#include "capture/recorder/parameter_registry.h"

namespace stepscope {

class WeightReader {
 public:
  // For the copies of all the weights together. A larger model is sampled evenly.
  static constexpr std::int64_t kCopyBudgetBytes = std::int64_t{16} << 20;

  WeightReader(const ss_torch& torch, DeviceReader& devices, Journal& journal)
      : torch_(torch), devices_(devices), journal_(journal) {}

  // `model_bytes` is the size of all the weights that may be read in this step.
  void read_before_update(const LiveParameter& parameter, std::int64_t time_ns, ReadPoint point,
                          std::int64_t model_bytes);
  // Statistics alone. Returns whether it is known by now to hold a NaN or Inf.
  bool read_now(const LiveParameter& parameter, std::int64_t time_ns);

  void forget() { awaited_.clear(); }
  bool awaits_updates() const { return !awaited_.empty(); }
  // For those read by `end_ns`. One that is not among `parameters` is recorded without its update.
  void end_step(std::int64_t end_ns, std::span<const LiveParameter> parameters);

 private:
  struct Before {
    std::int64_t time_ns = 0;
    ReadPoint point{};
    Late<WeightReading> reading;
    Late<std::string> elements;
    std::int64_t stride = 1;
    std::vector<std::int64_t> form;  // If it changes, the elements no longer correspond.
  };

  Late<WeightReading> measure(const LiveParameter& parameter, std::int64_t time_ns, bool with_histogram);
  Late<std::string> sample(const ss_tensor* tensor, std::int64_t stride);
  void record(const Before& before, const ss_tensor* tensor);

  const ss_torch& torch_;
  DeviceReader& devices_;
  Journal& journal_;
  std::map<ParameterId, Before> awaited_;
};

}  // namespace stepscope
