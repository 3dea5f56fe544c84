// Reads a running job over its sockets, and from its capture folder whatever the sockets did not bring.
#pragma once

#include <string>

#include "model/sources/reading.h"

namespace stepscope {

// Throws Error if no run answers there.
void read_live_address(const std::string& address, Reading& reading);

// Follows the run that is writing this folder until it ends. False if there is none.
bool follow_live_folder(const std::string& folder, Reading& reading);

}  // namespace stepscope
