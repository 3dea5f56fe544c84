#include "model/analysis/units.h"

#include <fmt/format.h>

#include <cmath>

namespace stepscope {
namespace {

// Each limit is where rounding would otherwise add a digit.
std::string three_digits(double value, std::string_view unit) {
  const int decimals = value < 9.995 ? 2 : value < 99.95 ? 1 : 0;
  return fmt::format("{:.{}f} {}", value, decimals, unit);
}

std::string positive_duration_text(double ns) {
  if (ns < 1e3) return fmt::format("{:.0f} ns", ns);
  if (ns < 999.5e3) return three_digits(ns / 1e3, "µs");
  if (ns < 999.5e6) return three_digits(ns / 1e6, "ms");
  if (ns < 59.95e9) return three_digits(ns / 1e9, "s");
  const auto seconds = std::llround(ns / 1e9);
  if (seconds < 3600) return fmt::format("{} min {} s", seconds / 60, seconds % 60);
  const auto minutes = std::llround(ns / 60e9);
  return fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

}  // namespace

std::string duration_text(std::int64_t duration_ns) {
  return (duration_ns < 0 ? "-" : "") + positive_duration_text(std::abs(static_cast<double>(duration_ns)));
}

std::string bytes_text(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  for (const std::string_view unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (value < 1023.5) return three_digits(value, unit);
    value /= 1024;
  }
  return three_digits(value, "EiB");
}

std::string count_text(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, 1, ',');
  return text;
}

std::string value_text(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Inf" : "-Inf";
  if (value == 0) return "0";
  const double size = std::abs(value);
  if (size >= 999.95 && size < 9999.5) return fmt::format("{:.0f}", value);
  return fmt::format("{:#.4g}", value);
}

}  // namespace stepscope
