// For what differs between the releases of torch that are supported: 2.8 and later.
#pragma once

#include <torch/version.h>

#define STEPSCOPE_TORCH_SINCE(major, minor) \
  (TORCH_VERSION_MAJOR > (major) || (TORCH_VERSION_MAJOR == (major) && TORCH_VERSION_MINOR >= (minor)))
