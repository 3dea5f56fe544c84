#include "model/format/names.h"

namespace stepscope {

std::string canonical_operator_name(std::string_view name) {
  std::string result(name);
  const std::size_t type_at = name.starts_with(kBackwardWrapperPrefix) ? kBackwardWrapperPrefix.size() : 0;
  for (const std::string_view keyword : {"struct ", "class "}) {
    std::size_t at = type_at;
    while ((at = result.find(keyword, at)) != std::string::npos) {
      const bool starts_type = at == type_at || result[at - 1] == '<' || result[at - 1] == ',';
      // A qualified name tells a C++ type from a user's "class weights".
      if (starts_type && result.find("::", type_at) != std::string::npos) {
        result.erase(at, keyword.size());
      } else {
        at += keyword.size();
      }
    }
  }
  return result;
}

}  // namespace stepscope
