// The switches of the wrapper around the CPU allocator.
#pragma once

#include "capture/recorder/abi.h"

// Puts the wrapper in or takes it out, as a recording does. Exported so that a step can be timed without it.
extern "C" SS_API void ss_shim_observe_allocations(bool on);

namespace stepscope::shim {

void report_every_allocation(bool on);  // To the core, as a detailed step needs.

}  // namespace stepscope::shim
