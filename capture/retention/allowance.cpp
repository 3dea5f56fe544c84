#include "capture/retention/allowance.h"

namespace stepscope {

Allowance allowance_of(const StreamFiles& stream, const std::map<StreamId, StreamFiles>& all,
                       std::uint64_t max_bytes) {
  const std::uint64_t least_peer_bytes = stream.bytes() / 8;
  const auto peers =
      std::ranges::count_if(all, [&](const auto& other) { return other.second.bytes() >= least_peer_bytes; });
  return {max_bytes / std::max<std::uint64_t>(peers, 1)};
}

}  // namespace stepscope
