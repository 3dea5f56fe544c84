// What the parts of one read_source() call share.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/format/frame_scanner.h"
#include "model/sources/frame_adapter.h"
#include "model/sources/source.h"

namespace stepscope {

// Thrown when the caller asks to stop; read_source() catches it.
struct ReadStopped {};

struct Reading {
  const ReadOptions& options;
  FrameAdapter adapter;
  SourceProgress progress;
  bool is_remote = false;  // No path that the source names is one of this machine.

  // By path, since a live run's files may be read more than once.
  std::map<std::string, std::uint64_t> scanned_bytes;
  std::map<std::string, ScanDamage> damaged_files;
  std::map<std::string, std::string> unreadable_files;  // With the message.
  bool was_packed_with_loss = false;
  std::vector<Repair> packed_repairs;

  void check_in() const {
    if (options.on_progress) options.on_progress(progress);
    if (options.stop.stop_requested()) throw ReadStopped{};
  }
};

}  // namespace stepscope
