// Reads a SOURCE (a capture, a trace or a live address) on the calling thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "model/format/frame.h"
#include "model/format/record_sink.h"

namespace stepscope {

class CommandQueue;
class DetailChoice;

enum class SourceState : std::uint8_t {
  Loading,
  Live,     // Connected to a running job.
  Stalled,  // The job has stopped answering; still trying.
};

struct SourceProgress {
  SourceState state = SourceState::Loading;
  std::uint64_t bytes_done = 0;
  std::uint64_t bytes_total = 0;  // 0 when unknown.
  std::string capture_path;       // Where the capture is on this machine, once known.
  bool has_events = false;        // A trace has shown some. Its records come only when all of it is read.
};

struct ReadOptions {
  // Keep reading until the run ends; the folder of a running job is then followed through its address.
  // Otherwise return with the run so far.
  bool follow = false;
  std::stop_token stop;
  // Called between frames, and about every 30 ms while waiting: the place to take a snapshot of the sink.
  std::function<void(const SourceProgress&)> on_progress;
  // Each frame of a stream once, as its records are delivered; also frames of kinds unknown to this version.
  // A trace has no frames.
  std::function<void(const FrameView&)> on_frame;
  CommandQueue* commands = nullptr;  // Sent on while the source is a live run. Must outlive the reading.
  bool skips_tensors = false;        // Their frames are checked for damage, but the sink does not get them.
  // Of a folder's summaries; a history stands for the older ones. Empty for an amount that opens in seconds.
  std::optional<std::uint64_t> most_exact_bytes;
  // Null asks every live process for detail. Must outlive the reading.
  DetailChoice* detail_choice = nullptr;
};

bool is_trace(const std::string& source);  // Or a folder of them.

// Throws Error when nothing can be read: missing, empty, foreign, newer format, dead address.
// Damage to part of a capture reaches the sink as a Repair.
void read_source(const std::string& source, RecordSink& sink, const ReadOptions& options = {});

}  // namespace stepscope
