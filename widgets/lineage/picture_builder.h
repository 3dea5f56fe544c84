// From the explored part of a lineage graph to a picture. Any thread.
#pragma once

#include <optional>

#include "model/analysis/memory/step_memory.h"
#include "widgets/lineage/exploration.h"

namespace stepscope {

// Only parameters, gradients and optimizer state have a category yet. Nothing if the layout fails.
std::optional<Picture> build_picture(const Exploration& exploration, const PictureFonts& fonts);

void add_categories(Picture& picture, const StepMemory& memory);

}  // namespace stepscope
