// How the JSON report writes plain values. Private to the report.
#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdint>
#include <optional>

namespace stepscope {

using Json = nlohmann::ordered_json;

inline double microseconds(std::int64_t ns) { return static_cast<double>(ns) / 1000; }

// JSON has no numbers for these.
inline Json number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

inline Json number(std::optional<double> value) { return value ? number(*value) : Json(); }

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace stepscope
