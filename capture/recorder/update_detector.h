// Notices that weights were written or gradients cleared where no optimizer step was seen.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "capture/recorder/parameter_registry.h"

namespace stepscope {

class UpdateDetector {
 public:
  explicit UpdateDetector(const ss_torch& torch) : torch_(torch) {}

  void remember(std::span<const LiveParameter> parameters);  // After a backward pass.
  void forget() {
    if (waiting()) remembered_.clear();
  }
  bool waiting() const { return !remembered_.empty(); }

  struct Changes {
    bool weights_written = false;
    bool gradients_cleared = false;
  };
  Changes compare(std::span<const LiveParameter> parameters) const;

 private:
  // Write counts miss writes through `.data`, so a few values are compared too.
  struct Fingerprint {
    const ss_storage* storage = nullptr;
    std::uint32_t write_count = 0;
    std::uint64_t weights = 0;
    std::optional<std::uint64_t> gradient;
  };

  Fingerprint fingerprint(const ss_tensor* parameter) const;

  const ss_torch& torch_;
  std::unordered_map<ParameterId, Fingerprint> remembered_;
};

}  // namespace stepscope
