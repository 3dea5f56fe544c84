#include "app/cli/run/network_service.h"

#include <chrono>
#include <cstdio>
#include <exception>

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

}  // namespace

void NetworkService::start(const std::string& capture_path) {
  thread_.start([this, capture_path] {
    try {
      while (!thread_.stopping()) gateway_.serve(capture_path, kPollInterval);
      const auto deadline = std::chrono::steady_clock::now() + kLongestLinger;
      while (gateway_.has_viewer_behind() && std::chrono::steady_clock::now() < deadline)
        gateway_.serve(capture_path, kPollInterval);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "stepscope: no longer serving viewers over TCP: %s\n", error.what());
    }
  });
}

}  // namespace stepscope
