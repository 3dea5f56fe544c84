// A History as the records that would make it again.
#pragma once

#include "model/format/summary.h"
#include "model/store/history.h"

namespace stepscope {

// Adds all but the logged values and the hyperparameters, in no order. Each step ends with a UserStep mark.
void add_records_of(const History& history, Summary& records);

void sort_by_time(Summary& records);

}  // namespace stepscope
