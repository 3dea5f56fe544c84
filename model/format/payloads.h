// Records to and from uncompressed payloads. A decoder trusts nothing, and is empty for a damaged payload.
// It leaves out the records whose enum values come from a later version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/format/definitions.h"
#include "model/format/detail.h"
#include "model/format/summary.h"

namespace stepscope {

// Of each sort in one Detail payload: spans, tensors, allocations.
inline constexpr std::size_t kMaxDetailRecords = std::size_t{1} << 20;
// Longer text is cut, so that no single name can outgrow a frame.
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 20;

// Any two valid times can be subtracted.
constexpr bool is_valid_time(std::int64_t time_ns) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 62;
  return time_ns > -kLimit && time_ns < kLimit;
}

// What the decoders demand, and so what must hold before encoding.
bool is_consistent(const Definitions& definitions);
bool is_consistent(const Summary& summary);
bool is_consistent(const Detail& detail);

// The result lies in `buffer`, which is worth reusing.
std::string_view encode_payload(const Definitions& definitions, std::string& buffer);
std::string_view encode_payload(const Summary& summary, std::string& buffer);
std::string_view encode_payload(const Detail& detail, std::string& buffer);

// The first two need a payload aligned to 8 bytes.
std::optional<Definitions> decode_definitions(std::string_view payload);
std::optional<Summary> decode_summary(std::string_view payload);
std::optional<Detail> decode_detail(std::string_view payload);

}  // namespace stepscope
