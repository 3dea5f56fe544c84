// Numbers as every view and the report write them.
#pragma once

#include <cstdint>
#include <string>

namespace stepscope {

std::string duration_text(std::int64_t duration_ns);  // "412 ns", "3.70 ms", "2 min 5 s"
std::string bytes_text(std::uint64_t bytes);          // "88.0 KiB"
std::string count_text(std::uint64_t count);          // "11,689,512"
std::string value_text(double value);                 // Four digits: "0.7312", "3.000e-11", "NaN", "Inf"

}  // namespace stepscope
