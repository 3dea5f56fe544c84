// The lineage of one tensor, written out. The keys of the JSON are listed in docs/lineage.md.
#pragma once

#include <string>
#include <string_view>

#include "model/analysis/lineage/graph.h"
#include "model/analysis/lineage/life.h"
#include "model/analysis/lineage/neighbourhood.h"

namespace stepscope {

struct LineageAnswer {
  const Process& process;
  const LineageGraph& graph;
  bool downstream = false;
  Neighbourhood around;  // Empty for a gradient that is None.
  std::string note;      // Says so, or that nothing read the gradient.
  TensorLife life;
};

std::string lineage_text(const LineageAnswer& answer);
std::string lineage_json(const LineageAnswer& answer);

// Empty if it has none.
std::string_view source_of(const Process& process, const SpanRef& span);

}  // namespace stepscope
