// Compares the gradients that the ranks of a job should share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/analysis/ranks/job_index.h"

namespace stepscope {

// Why the ranks should agree on a gradient.
enum class Expectation : std::uint8_t {
  Declared,     // By DDP or by its DTensor's placements.
  Established,  // They agreed on it earlier, on different data.
  ByCompany,    // They agree on others of its model or its optimizer.
};

struct Disagreement {
  std::size_t parameter = 0;  // Of Replicas.
  Expectation expectation{};
  // Places. Those that differ from the majority; without one, from the first rank.
  std::vector<std::size_t> odd;
  std::size_t usual = 0;
  bool has_majority = false;
  const GradientSample* odd_sample = nullptr;  // Of the first.
  const GradientSample* usual_sample = nullptr;
};

class Replicas {
 public:
  explicit Replicas(const JobIndex& job);

  std::size_t parameter_count() const { return parameters_.size(); }
  ParameterId id_on(std::size_t place, std::size_t parameter) const {
    return parameters_[parameter].ids[place];
  }

  // The steps in which the ranks' total norms are not all the same, and the first in which they are although
  // their losses differ. In others there is nothing to find.
  std::vector<std::int64_t> telling_steps() const;
  // Remembers what the ranks agree on, so ask about earlier steps first.
  std::vector<Disagreement> compare(std::int64_t step);

  bool has_compared() const { return has_compared_; }
  bool has_met_other_numbering() const { return has_met_other_numbering_; }
  // Whether the two ranks' first readings of its values are the same. True without any.
  bool began_alike(std::size_t parameter, std::size_t place, std::size_t other) const;

 private:
  struct Parameter {
    std::vector<ParameterId> ids;    // By place; None where the rank has no such model and path.
    std::vector<std::size_t> bonds;  // Its model, and its optimizer.
    std::int64_t agreed_since = -1;  // The first step in which it was seen to be shared.
  };
  struct Reading {
    std::size_t place = 0;
    const GradientSample* sample = nullptr;
    const PlacementDefinition* placement = nullptr;
  };
  using Readings = std::vector<Reading>;

  Readings readings_of(const Parameter& parameter, std::int64_t step) const;
  bool losses_differ(std::int64_t step) const;
  bool is_numbered_alike(std::int64_t step) const;
  static void compare_among(const Readings& readings, Disagreement about, std::vector<Disagreement>& found);

  const JobIndex& job_;
  std::vector<Parameter> parameters_;
  std::size_t bond_count_ = 0;
  bool has_compared_ = false;
  bool has_met_other_numbering_ = false;
};

}  // namespace stepscope
