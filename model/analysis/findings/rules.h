// The rules, one file each. A rule adds what it finds and what it could not check; diagnose() fills in the
// process and the rank.
#pragma once

#include <stop_token>

#include "model/analysis/findings/finding.h"
#include "model/store/snapshot.h"

namespace stepscope {

void check_non_finite(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_vanishing(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_exploding(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_no_gradient(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_not_optimized(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_stale_gradient(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_memory_growth(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_input_bound(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_dead_units(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_host_syncs(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_launch_bound(const Process& process, Diagnosis& diagnosis, std::stop_token stop);
void check_out_of_memory(const Process& process, Diagnosis& diagnosis, std::stop_token stop);

// These compare the ranks of a job, and say themselves whose finding it is.
class JobIndex;
void check_straggler(const JobIndex& job, Diagnosis& diagnosis, std::stop_token stop);
void check_rank_divergence(const JobIndex& job, Diagnosis& diagnosis, std::stop_token stop);

}  // namespace stepscope
