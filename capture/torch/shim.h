/* What the shim exports. It is built for one torch: with another it would load and misread memory. */
#pragma once

#include "capture/recorder/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Starts observing CPU allocations, and returns what the core needs for ss_start(). Null, with
 * nothing done, unless `torch_version` ("2.13.0") is the version that the shim was built for. */
SS_API const ss_torch* ss_shim_connect(const char* torch_version);
SS_API const char* ss_shim_torch_version(void);

/* Finds backward passes from their nodes, for front ends that cannot see backward() being called. */
SS_API void ss_shim_observe_backward(bool on);

/* A named range. The first gives null if nothing observes it, and otherwise what the second takes. */
SS_API void* ss_shim_range_begin(const char* name);
SS_API void ss_shim_range_end(void* range);

/* The Python object that wraps a tensor, borrowed, or null if it has none. */
SS_API void* ss_shim_python_object(const ss_tensor* tensor);

/* Sends CPU tensors down the path of those on a device, so that it can be checked without one. */
SS_API void ss_shim_treat_cpu_as_device(bool on);

#ifdef __cplusplus
}
#endif
