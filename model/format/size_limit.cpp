#include "model/format/size_limit.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>

#include "model/format/error.h"

namespace stepscope {
namespace {

std::optional<double> unit_bytes(std::string_view spelling) {
  constexpr std::string_view kPrefixes = "kmgt";
  if (spelling.starts_with(' ')) spelling.remove_prefix(1);
  std::string unit(spelling);
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty()) return 1;
  const std::size_t prefix = kPrefixes.find(unit.front());
  const std::string rest = unit.substr(1);
  if (prefix == std::string_view::npos || (!rest.empty() && rest != "i")) return std::nullopt;
  return std::pow(rest.empty() ? 1000 : 1024, prefix + 1);
}

}  // namespace

std::uint64_t parse_size_limit(std::string_view text) {
  if (text.empty()) return kDefaultMaxBytes;
  double number = 0;
  const auto [unit_begin, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const std::optional<double> unit = unit_bytes({unit_begin, text.end()});
  if (error != std::errc() || !unit || !std::isfinite(number))
    throw Error(std::string(text) + " is not a size; write the capture's limit like 500MB, 10GB or 2GiB");
  if (number * *unit < kLeastMaxBytes)
    throw Error("a capture does not fit in " + std::string(text) + "; give it at least 1MB");
  return static_cast<std::uint64_t>(std::min(number * *unit, 0x1p60));
}

}  // namespace stepscope
