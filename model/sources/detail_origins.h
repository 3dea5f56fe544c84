// Where a store gets a page again after letting it go.
#pragma once

#include <memory>
#include <string>

#include "model/index/page.h"

namespace stepscope {

class ViewerContext;

// A segment or a packed file.
std::shared_ptr<const DetailOrigin> file_origin(const std::string& path);

// A running process: its folder, unless that is empty because it is on another machine, and else its socket.
std::shared_ptr<const DetailOrigin> live_origin(std::shared_ptr<ViewerContext> context,
                                                const std::string& address, const std::string& folder);

}  // namespace stepscope
