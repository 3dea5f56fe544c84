// What went wrong in a run, as the report and the window show it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/format/detail.h"

namespace stepscope {

enum class Severity : std::uint8_t { Info, Warning, Error };

struct Evidence {
  std::string name;  // "gradient norm at step 11"
  double value = 0;
  std::string text;  // The value for people, with its unit: "2.9e4", "97%", "1.2 MiB".
  bool operator==(const Evidence&) const = default;
};

struct Finding {
  std::string kind;  // "nan_backward"; docs/findings.md lists them.
  Severity severity = Severity::Warning;
  StreamId process{};
  std::optional<std::int32_t> rank;
  std::vector<std::int32_t> ranks;   // If it stands for several: all of them, in order.
  std::optional<std::int64_t> step;  // The onset.
  std::vector<std::string> where;    // Paths of modules or parameters.
  std::string op;
  std::string source;   // The forward line: "train.py:13".
  std::string title;    // A few words: "NaN in the backward pass".
  std::string message;  // The cause, in a sentence or two.
  std::vector<Evidence> evidence;
  std::string advice;             // What to try.
  std::vector<Finding> symptoms;  // What followed from it.

  // What a click selects.
  ModuleId module{};
  std::vector<ParameterId> parameters;
  SpanRef span;

  bool operator==(const Finding&) const = default;
};

// A kind of fault that was not looked for, or not everywhere.
struct Unchecked {
  std::string kind;
  std::string reason;  // And how to have it checked.
  StreamId process{};
  std::optional<std::int32_t> rank;
  bool operator==(const Unchecked&) const = default;
};

struct Diagnosis {
  std::vector<Finding> findings;  // Cause first.
  std::vector<Unchecked> unchecked;
  bool operator==(const Diagnosis&) const = default;
};

}  // namespace stepscope
