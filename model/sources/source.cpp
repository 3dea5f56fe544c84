#include "model/sources/source.h"

#include <filesystem>

#include "model/format/address.h"
#include "model/format/error.h"
#include "model/sources/capture_files.h"
#include "model/sources/joined_nodes.h"
#include "model/sources/live_run.h"
#include "model/sources/reading.h"
#include "model/sources/trace/import.h"
#include "model/sources/wording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

// Empty if the source is anything else.
std::vector<std::string> trace_files_of(const std::string& source) {
  std::error_code error;
  if (looks_like_address(source)) return {};
  if (fs::is_directory(source, error) && !holds_capture(source)) return traces_in(source);
  if (fs::is_regular_file(source, error) && begins_like_a_trace(source)) return {source};
  return {};
}

void read_folder(const std::string& folder, Reading& reading) {
  require_capture_folder(folder);
  if (reading.options.follow) {
    const bool was_served = follow_live_folder(folder, reading);
    if (follow_nodes_through_folder(folder, reading)) return;
    if (was_served) return read_capture_folder(folder, reading);  // Another node may have ended just now.
  }
  reading.progress.state = SourceState::Loading;
  read_capture_folder(folder, reading);
}

void read_frames(const std::string& source, Reading& reading) {
  if (looks_like_address(source)) return read_live_address(source, reading);

  std::error_code error;
  const fs::file_status status = fs::status(source, error);
  if (status.type() == fs::file_type::not_found) throw Error(source + " does not exist; check the path");
  if (error)
    throw Error("cannot read " + source + ": " + error.message() + "; check the path and its permissions");
  if (fs::is_socket(status)) return read_live_address(std::string(kIpcScheme) + source, reading);

  reading.progress.capture_path = fs::canonical(source, error);
  if (fs::is_directory(status)) return read_folder(source, reading);
  if (fs::is_regular_file(status)) return read_capture_file(source, reading);
  throw Error(source + " is a pipe or a device; save the capture to a file and open that");
}

[[noreturn]] void explain_why_nothing_was_read(const std::string& source, const Reading& reading) {
  if (reading.adapter.newer_format_frames() > 0) throw newer_format_error(source);
  if (!reading.unreadable_files.empty()) throw Error(reading.unreadable_files.begin()->second);
  if (!reading.damaged_files.empty() || reading.adapter.undecodable_frames() > 0) {
    const bool is_cut = !reading.damaged_files.empty() && reading.damaged_files.begin()->second.cut_off;
    throw Error(source + (is_cut ? " is cut off before its first record" : " is damaged throughout") +
                "; copy or record it again");
  }
  throw Error(source + " holds no recording; recording begins when the script imports torch");
}

void report_file_damage(const Reading& reading, RecordSink& sink) {
  std::uint64_t cut_files = 0;
  std::uint64_t regions = 0;
  for (const auto& [path, damage] : reading.damaged_files) {
    cut_files += damage.cut_off ? 1 : 0;
    regions += damage.regions;
  }
  if (cut_files > 0)
    sink.add(
        Repair{"cut_off", cut_files, "the capture is cut off; what was recorded before the cut is shown"});
  if (regions > 0) {
    sink.add(Repair{"damaged_frame", regions,
                    "the capture is damaged in " + counted(regions, "place") + "; the rest is shown"});
  }
  if (!reading.unreadable_files.empty()) {
    sink.add(
        Repair{"unreadable_file", reading.unreadable_files.size(), reading.unreadable_files.begin()->second});
  }
  for (const Repair& repair : reading.packed_repairs) sink.add(repair);
  if (reading.was_packed_with_loss) {
    sink.add(Repair{"packed_incomplete", 1,
                    "part of the capture was already lost when it was saved; the rest is shown"});
  }
}

}  // namespace

bool is_trace(const std::string& source) { return !trace_files_of(source).empty(); }

void read_source(const std::string& source, RecordSink& sink, const ReadOptions& options) {
  Reading reading{options, FrameAdapter(sink, options.on_frame, options.skips_tensors)};
  try {
    if (const auto traces = trace_files_of(source); !traces.empty())
      return import_traces(traces, sink, options);
    read_frames(source, reading);
  } catch (const ReadStopped&) {
    return;
  }
  reading.adapter.release_all();
  if (!reading.adapter.has_delivered()) explain_why_nothing_was_read(source, reading);
  report_file_damage(reading, sink);
  reading.adapter.report_gaps();

  reading.progress.bytes_done = reading.progress.bytes_total;
  if (options.on_progress) options.on_progress(reading.progress);
}

}  // namespace stepscope
