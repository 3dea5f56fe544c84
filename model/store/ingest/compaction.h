// Keeps a History within a number of bytes.
#pragma once

#include <cstddef>
#include <vector>

#include "model/store/anomalies.h"
#include "model/store/history.h"

namespace stepscope {

// Of the entries. Each log holds up to a block more.
std::size_t history_bytes(const History& history);

// The steps around anomalies that such a budget has room for, the most important first. They may overlap.
std::vector<StepSpan> choose_islands(const History& history, std::size_t budget_bytes);

// Leaves the first steps, the latest and the islands exact, and sums up the rest in buckets of equal width.
// It ends at about two thirds of the budget, or at the few steps and buckets that are always kept.
void compact(History& history, std::size_t budget_bytes);

// For a process that records without ending steps, which leaves nothing to compact.
std::size_t most_entries(std::size_t budget_bytes, std::size_t entry_bytes);
void forget_crowded_records(History& history, std::size_t budget_bytes);  // The oldest, but for phases.

}  // namespace stepscope
