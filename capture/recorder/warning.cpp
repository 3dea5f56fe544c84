#include "capture/recorder/warning.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>

namespace stepscope {

void warn_once(const std::string& message) {
  // No lock, which a forked child could inherit held. The size also limits how much can ever be said.
  static std::array<std::atomic<std::size_t>, 32> said{};
  const std::size_t hash = std::hash<std::string>{}(message) | 1;
  for (auto& slot : said) {
    std::size_t found = 0;
    if (slot.compare_exchange_strong(found, hash)) {
      const std::string line = "stepscope: " + message + "\n";
      [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
      return;
    }
    if (found == hash) return;
  }
}

}  // namespace stepscope
