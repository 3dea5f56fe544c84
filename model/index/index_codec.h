// The payload of an Index frame. See docs/format.md.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/index/page.h"

namespace stepscope {

std::string encode_index(std::span<const IndexedPage> pages);

// Trusts nothing. Empty if the payload is damaged or contradicts itself.
std::optional<std::vector<IndexedPage>> decode_index(std::string_view payload);

}  // namespace stepscope
