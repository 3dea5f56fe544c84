// Packed columns: an ID, a length, then one varint for each record. A coding turns a field into a number
// that is usually small, and back. All arithmetic wraps, so every value survives.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace stepscope::columns {

inline constexpr std::size_t kMaxVarintBytes = 10;

constexpr std::uint64_t zigzag(std::uint64_t value) { return (value << 1) ^ (0 - (value >> 63)); }
constexpr std::uint64_t unzigzag(std::uint64_t code) { return (code >> 1) ^ (0 - (code & 1)); }

struct Plain {
  static std::uint64_t encode(const auto& /*record*/, std::uint64_t value) { return value; }
  static std::uint64_t decode(const auto& /*record*/, std::uint64_t code) { return code; }
};

// The difference from the record before.
struct Delta {
  std::uint64_t last = 0;

  std::uint64_t encode(const auto& /*record*/, std::uint64_t value) {
    const std::uint64_t code = zigzag(value - last);
    last = value;
    return code;
  }
  std::uint64_t decode(const auto& /*record*/, std::uint64_t code) { return last += unzigzag(code); }
};

// For fields that are often None: 0 for zero, otherwise the difference from the last value that was not.
// Codes below the one that zero would have had move up by one to make room.
struct SparseDelta {
  std::uint64_t last = 0;

  std::uint64_t encode(const auto& /*record*/, std::uint64_t value) {
    if (value == 0) return 0;
    const std::uint64_t code = zigzag(value - last);
    const bool moves_up = code < zigzag(0 - last);
    last = value;
    return code + (moves_up ? 1 : 0);
  }
  std::uint64_t decode(const auto& /*record*/, std::uint64_t code) {
    if (code == 0) return 0;
    return last += unzigzag(code - (code <= zigzag(0 - last) ? 1 : 0));
  }
};

// For IDs that count up. Those near the highest so far are written from it, and older ones whole, so that a
// step's codes repeat those of the step before. Zero is itself; the old ones move up to make room.
struct NearHighest {
  static constexpr std::uint64_t kReach = 4096;
  std::uint64_t centre = kReach + 1;

  std::uint64_t encode(const auto& /*record*/, std::uint64_t value) {
    const std::uint64_t from = centre;
    note(value);
    if (value == 0 || value >= from + kReach) return value;
    return value < from - kReach ? value + (2 * kReach) : zigzag(value - from) + 1;
  }
  std::uint64_t decode(const auto& /*record*/, std::uint64_t code) {
    std::uint64_t value = code;
    if (code != 0 && code < centre + kReach)
      value = code > 2 * kReach ? code - (2 * kReach) : centre + unzigzag(code - 1);
    note(value);
    return value;
  }

 private:
  void note(std::uint64_t value) { centre = std::clamp(value, centre, UINT64_MAX - kReach); }
};

// How far the value lies below another quantity of the same record, from an earlier column.
template <typename Base>
struct Below {
  Base base;

  std::uint64_t encode(const auto& record, std::uint64_t value) const { return base(record) - value; }
  std::uint64_t decode(const auto& record, std::uint64_t code) const { return base(record) - code; }
};

inline char* write_varint(char* out, std::uint64_t value) {
  while (value >= 0x80) {
    *out++ = static_cast<char>(value | 0x80);
    value >>= 7;
  }
  *out++ = static_cast<char>(value);
  return out;
}

// False if the bytes run out or the varint is too long.
inline bool read_varint(const char*& in, const char* end, std::uint64_t& value) {
  if (in != end && static_cast<std::uint8_t>(*in) < 0x80) [[likely]] {
    value = static_cast<std::uint8_t>(*in++);
    return true;
  }
  value = 0;
  for (int shift = 0; shift < 64 && in != end; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(*in++);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Precedes each column.
struct Tag {
  std::uint32_t id = 0;
  std::uint32_t bytes = 0;
};

}  // namespace stepscope::columns
