// A folder that several nodes record into with `stepscope run --join`. Each keeps a note with its address
// there, and holds a lock on it for as long as it runs.
#pragma once

#include <optional>
#include <string>

#include "model/sources/reading.h"

namespace stepscope {

bool has_running_node(const std::string& folder);
std::optional<std::string> local_node_address(const std::string& folder);  // Of a node on this machine.

// Reads the folder as it grows, until no node runs. False, with nothing read, if none did.
bool follow_nodes_through_folder(const std::string& folder, Reading& reading);

}  // namespace stepscope
