#pragma once

#include <stdexcept>

namespace stepscope {

// Bad input or usage. The message is one line that names the cause and the remedy, shown as it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stepscope
