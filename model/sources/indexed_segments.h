// Opens a large capture folder without reading its detail.
#pragma once

#include <span>
#include <string>

#include "model/sources/reading.h"

namespace stepscope {

// If these detail segments hold more than the sink will keep, delivers the pages of those that have a sound
// index and notes them as read. They are by stream, then in the order they were written.
void read_indexes(std::span<const std::string> paths, Reading& reading);

}  // namespace stepscope
