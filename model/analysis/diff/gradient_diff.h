// Where the losses and the gradient norms of two runs part.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/analysis/inventory.h"
#include "model/store/snapshot.h"

namespace stepscope {

// Detailed and light steps may sum in another order, so equal gradients can have norms this far apart.
inline constexpr double kEqualWithin = 1e-5;

struct CurvePoint {
  std::int64_t step = 0;
  std::optional<double> a;  // None for a gradient that is None.
  std::optional<double> b;

  // From 0 to 1 for norms: the difference as a share of the larger. 1 unless both are finite or both alike.
  double distance() const;
};

struct CurveDiff {
  std::uint64_t compared_steps = 0;
  std::optional<CurvePoint> first;  // These two are none while the curves agree.
  std::optional<CurvePoint> farthest;
  double mean_distance = 0;

  void add(const CurvePoint& point);
};

struct ParameterDiff {
  ListedName name;
  CurveDiff norms;
};

struct GradientDiff {
  CurveDiff loss;
  std::vector<ParameterDiff> parameters;  // Farthest apart first.
  // Of those that part in the earliest step, the one that backward reaches first: the rest may follow from
  // it.
  std::optional<ParameterDiff> first_to_part;
  std::size_t parting_together = 0;
  bool may_follow_from_clipping = false;
  bool has_several_models = false;
  std::vector<ListedName> only_in_a;
  std::vector<ListedName> only_in_b;
};

GradientDiff diff_gradients(const Process& a, const Process& b);

}  // namespace stepscope
