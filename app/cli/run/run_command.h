#pragma once

#include <span>

namespace stepscope {

// `stepscope run`, given the words after `run`. Returns the command's exit code, or dies by the signal that
// killed it. Throws Error only before the command has started. Call it before starting any thread.
int run_command(std::span<char* const> arguments);

}  // namespace stepscope
