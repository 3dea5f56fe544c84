// A page is a run of one stream's Detail frames: the unit in which detail is indexed, read and let go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <vector>

#include "model/format/frame.h"
#include "model/store/lane.h"
#include "model/store/totals.h"

namespace stepscope {

inline constexpr std::size_t kPageBytes = std::size_t{8} << 20;  // In memory.
// About how many times larger detail is in memory than in its frames.
inline constexpr std::uint64_t kDetailExpansion = 12;

struct FileExtent {
  std::uint64_t begin_bytes = 0;
  std::uint64_t end_bytes = 0;
  bool operator==(const FileExtent&) const = default;
};

struct PageFacts {
  std::uint64_t first_sequence = 0;
  std::uint64_t end_sequence = 0;
  TimeRange time;  // Of all its records.
  TimeRange ends;  // In which its spans ended. A long span began among those of other pages.
  std::uint64_t spans = 0;
  std::uint64_t memory_bytes = 0;
  std::uint8_t flags = 0;           // Of all its spans together.
  std::set<std::uint16_t> devices;  // That have allocations in it.

  static PageFacts of(const Detail& detail, std::uint64_t sequence);
  void extend(const PageFacts& next);
  std::uint64_t frames() const { return end_sequence - first_sequence; }
  bool operator==(const PageFacts&) const = default;
};

// Stands for neighbouring spans of a lane, under the label of the longest.
struct CoarseCell {
  TimeRange time;
  std::int64_t longest_ns = 0;
  StringId name{};
  ModuleId module{};
  SpanKind kind{};
  std::uint8_t flags = 0;
};

using CoarseCells = std::vector<CoarseCell>;

// Joins the cell to the last if both end in the same 2^shift nanoseconds.
void append_cell(CoarseCells& cells, const CoarseCell& cell, int shift);
// The shift that gives a page of this duration 16 to 32 cells in a lane.
int overview_shift(TimeRange ends);

// What is known of a page without reading it.
struct IndexedPage {
  PageFacts facts;
  FileExtent extent;
  std::uint64_t last_frame_at_bytes = 0;  // Lets a reader check both ends against the file.
  Totals totals;
  std::map<LaneKey, CoarseCells> overview;

  static IndexedPage of(const Detail& detail, std::uint64_t sequence);
  void extend(const IndexedPage& next);
};

// Where Detail frames can be had again. Any thread may ask.
class DetailOrigin {
 public:
  virtual ~DetailOrigin() = default;
  // Those of the page's frames that are still to be had, by sequence. `hint` is where they were in a file.
  virtual std::map<std::uint64_t, Frame> read(StreamId stream, const PageFacts& page, FileExtent hint,
                                              const std::stop_token& stop) const = 0;
};

struct DetailPlace {
  std::shared_ptr<const DetailOrigin> origin;
  FileExtent extent;  // Holds the frames, and maybe others. Empty if they came from no file.
  std::uint64_t sequence = 0;
};

}  // namespace stepscope
