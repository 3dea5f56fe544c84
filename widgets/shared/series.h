// Values over steps, reduced by exact minimum, maximum and marks, so that no spike is lost.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "model/store/history.h"

namespace stepscope {

struct ValueDigest;

// What a series may hold in place of a value, or beside it.
struct SeriesMarks {
  static constexpr std::uint8_t kNonFinite = 1;
  static constexpr std::uint8_t kZero = 2;  // Of a norm, which has no place on a logarithmic axis.
  static constexpr std::uint8_t kNone = 4;
  static constexpr std::uint8_t kUnreadable = 8;
  static constexpr std::uint8_t kDetailed = 16;
  static constexpr std::uint8_t kLight = 32;
  static constexpr std::uint8_t kSkipped = 64;
  static constexpr std::uint8_t kAfterPause = 128;
};

// Of any number of points. Ties go to the earlier step.
struct Extent {
  double minimum = std::numeric_limits<double>::infinity();
  double maximum = -std::numeric_limits<double>::infinity();
  std::int64_t minimum_step = 0;
  std::int64_t maximum_step = 0;
  std::int64_t non_finite_step = 0;  // The first.
  std::uint8_t marks = 0;

  static Extent of_value(std::int64_t step, double value);
  static Extent of_norm(std::int64_t step, double norm);
  static Extent of_digest(const ValueDigest& values);
  static Extent of_mark(std::int64_t step, std::uint8_t mark);

  bool has_value() const { return minimum <= maximum; }
  bool has(std::uint8_t mark) const { return (marks & mark) != 0; }
  void add(const Extent& other);
  bool operator==(const Extent&) const = default;
};

// `count` runs of `width` steps each.
struct StepBuckets {
  std::int64_t first_step = 0;
  std::int64_t width = 1;
  std::int64_t count = 0;

  std::int64_t begin_of(std::int64_t bucket) const { return first_step + (bucket * width); }
  std::int64_t end_step() const { return begin_of(count); }
  bool operator==(const StepBuckets&) const = default;
};

// A summary tree over one log of the history. Keep it between snapshots: an update then costs only what was
// appended or corrected, and a query the logarithm of the length.
class Series {
 public:
  static constexpr std::size_t kFanOut = 16;

  // `read(entry, index)` gives the Extent of one entry, with its step in `minimum_step`.
  template <typename Log, typename Read>
  void update(const Log& log, Read read) {
    const Log* earlier = std::any_cast<Log>(&log_);
    forget_from(earlier ? log.unchanged_since(*earlier) : 0);
    log_ = log;
    point_at_ = [log, read](std::size_t index) { return read(log[index], index); };
    size_ = log.size();
    summarise();
  }

  // `read(step)` as above.
  template <typename Read>
  void update(const StepLog& steps, Read read,
              const std::function<Extent(const CompactedSteps&)>& read_bucket) {
    update(steps.exact(), [read](const Step& step, std::size_t /*index*/) { return read(step); });
    update_compacted(steps, read_bucket);
  }
  // A query gets the whole of each bucket that it overlaps, so the step of an extreme may lie outside it.
  void update_compacted(const StepLog& steps, const std::function<Extent(const CompactedSteps&)>& read);

  bool empty() const { return size_ == 0 && compacted_.empty(); }
  Extent extent(std::int64_t first_step, std::int64_t end_step) const;
  std::vector<Extent> reduce(const StepBuckets& buckets) const;

 private:
  struct Compacted {
    std::int64_t first_step = 0;
    std::int64_t end_step = 0;
    Extent extent;
  };

  void add_compacted(std::int64_t first_step, std::int64_t end_step, Extent& extent) const;
  void forget_from(std::size_t index);
  void summarise();
  Extent node(std::size_t level, std::size_t index) const;
  std::size_t first_index_at(std::int64_t step, std::size_t from) const;
  Extent fold(std::size_t begin, std::size_t end) const;

  std::function<Extent(std::size_t)> point_at_;
  std::size_t size_ = 0;
  std::any log_;
  std::vector<std::vector<Extent>> levels_;  // Above the points; only complete nodes.
  std::vector<Compacted> compacted_;
  std::size_t compacted_steps_ = 0;
};

}  // namespace stepscope
