// Starting other programs.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace stepscope {

// Starts the command with our environment plus `variables`. `prepare` runs in the new process before the
// program does, so it may use only async-signal-safe calls. Throws Error if the program cannot start.
pid_t start_process(const std::vector<std::string>& command,
                    const std::map<std::string, std::string>& variables,
                    const std::function<void()>& prepare);

// In a new process: be killed when `parent` dies.
void die_with_parent(pid_t parent);

// "exit code 3" or "signal 11 (Segmentation fault)", from a status that waitpid gave.
std::string describe_exit(int status);

}  // namespace stepscope
