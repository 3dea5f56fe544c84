// Where a recording goes: what `stepscope run` prepared, or else a folder and an address of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "capture/publish/run_paths.h"
#include "capture/recorder/abi.h"
#include "capture/recorder/settings.h"

namespace stepscope {

class Destination {
 public:
  explicit Destination(const ss_options& options);  // Throws Error.
  ~Destination();
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  std::string capture_path;
  std::string address;
  std::uint64_t max_bytes = 0;
  RecordingSettings settings;

 private:
  std::string own_socket_folder_;
  std::optional<AdvertisedAddress> advertised_;
};

std::string job_from_launcher();
ProcessInfo describe_this_process(const char* torch_version, const RecordingSettings& settings);

}  // namespace stepscope
