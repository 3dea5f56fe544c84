#include "model/analysis/printable.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace stepscope {
namespace {

bool is_displayed(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool valid = code < 0xd800 || (code >= 0xe000 && code <= 0x10ffff);
  return valid && !control && !breaks_or_reorders;
}

// The length of the first character, or 0 if it must be escaped.
std::size_t displayed_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const std::size_t length = std::countl_one(lead);
  if (length == 0) return is_displayed(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    const auto bits = static_cast<unsigned char>(byte);
    if (std::countl_one(bits) != 1) return 0;
    code = (code << 6U) | (bits & 0x3fU);
  }
  constexpr std::array<char32_t, 3> kSmallestOfLength{0x80, 0x800, 0x10000};
  return code >= kSmallestOfLength[length - 2] && is_displayed(code) ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    if (const std::size_t length = displayed_length(text); length > 0) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace stepscope
