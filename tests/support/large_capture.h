// Writes a capture of any size quickly, through the real writer: a stretch of a synthetic run, every step in
// detail, is repeated with later times and new IDs.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "capture/publish/publisher.h"

namespace stepscope {

struct LargeCaptureOptions {
  int blocks = 8;  // Of the model.
  int steps_in_frame = 12;
  int frames_in_listing = 2;  // The allocations that are alive are listed anew after this many. 0 for never.
};

class LargeCapture {
 public:
  explicit LargeCapture(PublisherOptions publisher, const LargeCaptureOptions& options = {});
  ~LargeCapture();  // Ends the stream in good order.

  void write_until(std::uint64_t spans);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// Segments of 60 kB and pages of 128 KiB, so that 50,000 spans are a large capture for a budget of 2 MiB.
PublisherOptions finely_paged(const std::string& capture_path, const std::string& address = "");

}  // namespace stepscope
