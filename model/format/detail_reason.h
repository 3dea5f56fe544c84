// Why a step was detailed. Stored in captures: append only.
#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope {

enum class DetailReason : std::uint8_t {
  Unknown,
  Opening,
  All,
  Sample,
  SampleByTime,
  Viewer,
  // The anomalies.
  SlowStep,
  NonFinite,
  GradientLeap,
  GradientStopped,
  SilentUnits,
  MemoryGrowth,
};

// Empty if it is not known.
constexpr std::string_view reason_text(DetailReason reason) {
  switch (reason) {
    case DetailReason::Unknown:
      break;
    case DetailReason::Opening:
      return "opening steps";
    case DetailReason::All:
      return "detail set to all";
    case DetailReason::Sample:
      return "regular sample";
    case DetailReason::SampleByTime:
      return "sampled by time";
    case DetailReason::Viewer:
      return "asked for in the window";
    case DetailReason::SlowStep:
      return "after a slow step";
    case DetailReason::NonFinite:
      return "after a NaN or Inf";
    case DetailReason::GradientLeap:
      return "after a leap of the gradient norm";
    case DetailReason::GradientStopped:
      return "after a gradient stopped";
    case DetailReason::SilentUnits:
      return "after units fell silent";
    case DetailReason::MemoryGrowth:
      return "after memory grew";
  }
  return {};
}

}  // namespace stepscope
