#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "model/format/definitions.h"
#include "model/store/distributed.h"

namespace stepscope {

// One process's groups, placements and collectives, within bounds.
class DistributedIngest {
 public:
  static constexpr std::size_t kMostClockSamples = 1024;

  // How many of its newest collectives each of that many processes keeps at least.
  static std::size_t collectives_kept(std::size_t processes);

  void add(Definitions& definitions);
  void add(const std::vector<Collective>& calls, std::size_t kept);
  bool set(MissingShards missing);  // Returns whether that changed anything.

  const Distributed& current() const { return state_; }
  std::shared_ptr<const Distributed> publish();  // Null if there is nothing.

 private:
  void sample(const Collective& call);

  Distributed state_;
  std::map<std::uint64_t, Collective> open_;  // By number.
  int sample_bits_ = 0;                       // One in 2^this is kept.
  bool changed_ = false;
  std::shared_ptr<const Distributed> published_;
};

}  // namespace stepscope
