#include "model/index/index_codec.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/format/columns.h"
#include "model/format/known_values.h"
#include "model/index/summing.h"

namespace stepscope {
namespace {

// Far more than a segment has. It bounds what a lying index can make a reader allocate.
constexpr std::uint64_t kMostEntries = std::uint64_t{1} << 21;
constexpr std::uint64_t kLargestCount = std::uint64_t{1} << 48;

class Writer {
 public:
  template <typename... Values>
  void put(Values... values) {
    std::array<char, sizeof...(Values) * columns::kMaxVarintBytes> buffer{};
    char* end = buffer.data();
    ((end = columns::write_varint(end, static_cast<std::uint64_t>(values))), ...);
    bytes.append(buffer.data(), end);
  }

  std::string bytes;
};

class Reader {
 public:
  Reader(std::string_view bytes, std::uint64_t& entries_left)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()), entries_left_(entries_left) {}

  template <typename... Values>
  void get(Values&... values) {
    (get_one(values), ...);
  }

  // Of things that take at least a byte each.
  std::uint64_t count(std::uint64_t weight = 1) {
    std::uint64_t value = 0;
    get(value);
    require(std::cmp_less_equal(value, end_ - at_) && value * weight <= entries_left_);
    if (!intact_) return 0;
    entries_left_ -= value * weight;
    return value;
  }

  std::string_view part() {
    const std::uint64_t size = count(0);
    return {std::exchange(at_, at_ + size), size};
  }

  void require(bool condition) { intact_ = intact_ && condition; }
  bool intact() const { return intact_; }

 private:
  template <typename Value>
  void get_one(Value& target) {
    std::uint64_t value = 0;
    require(columns::read_varint(at_, end_, value));
    target = static_cast<Value>(value);
    require(static_cast<std::uint64_t>(target) == value);
  }

  const char* at_;
  const char* end_;
  std::uint64_t& entries_left_;
  bool intact_ = true;
};

bool is_stored_time(TimeRange time) {
  return clamp_time(time.begin_ns) == time.begin_ns && clamp_time(time.end_ns) == time.end_ns;
}

bool holds(TimeRange outer, TimeRange inner) {
  return outer.begin_ns <= inner.begin_ns && inner.begin_ns <= inner.end_ns && inner.end_ns <= outer.end_ns;
}

void write_totals(const Totals& totals, Writer& out) {
  for (const auto named : kNamedTotals) {
    out.put((totals.*named).size());
    for (const auto& [name, total] : totals.*named) out.put(name, total.count, total.total_ns, total.self_ns);
  }
  out.put(totals.modules.size());
  for (const auto& [module, total] : totals.modules)
    out.put(module, total.calls, total.forward_ns, total.backward_ns);
}

void read_totals(Reader& in, Totals& totals) {
  std::uint64_t counted = 0;
  for (const auto named : kNamedTotals) {
    for (std::uint64_t left = in.count(); left > 0; --left) {
      StringId name{};
      TimeTotal total;
      in.get(name, total.count, total.total_ns, total.self_ns);
      in.require(total.count > 0 && total.self_ns >= 0 && total.self_ns <= total.total_ns);
      add_saturating(counted, total.count);
      (totals.*named)[name] = total;
    }
  }
  for (std::uint64_t left = in.count(); left > 0; --left) {
    ModuleId module{};
    ModuleTotal total;
    in.get(module, total.calls, total.forward_ns, total.backward_ns);
    in.require(total.forward_ns >= 0 && total.backward_ns >= 0);
    add_saturating(counted, total.calls);
    totals.modules[module] = total;
  }
  in.require(counted <= totals.spans);
}

void write_overview(const IndexedPage& page, Writer& out) {
  out.put(page.overview.size());
  for (const auto& [key, cells] : page.overview) {
    out.put(key.thread, key.depth, cells.size());
    std::int64_t last_ns = page.facts.time.begin_ns;
    for (const CoarseCell& cell : cells) {
      out.put(cell.time.end_ns - std::exchange(last_ns, cell.time.end_ns), cell.time.duration_ns(), cell.kind,
              cell.flags, cell.name, cell.module);
    }
  }
}

void read_overview(Reader& in, IndexedPage& page) {
  const TimeRange time = page.facts.time;
  for (std::uint64_t lanes = in.count(); lanes > 0; --lanes) {
    LaneKey key;
    in.get(key.thread, key.depth);
    CoarseCells cells(in.count());
    std::int64_t end_ns = time.begin_ns;
    for (CoarseCell& cell : cells) {
      std::int64_t later_ns = 0;
      in.get(later_ns, cell.longest_ns, cell.kind, cell.flags, cell.name, cell.module);
      in.require(later_ns >= 0 && later_ns <= time.end_ns - end_ns);
      if (!in.intact()) return;
      end_ns += later_ns;
      // With a kind from a later version, the totals would count spans that this one leaves out.
      in.require(cell.longest_ns >= 0 && cell.longest_ns <= end_ns - time.begin_ns && is_known(cell.kind));
      if (!in.intact()) return;
      cell.time = {end_ns - cell.longest_ns, end_ns};
    }
    in.require(!cells.empty() && cells.size() <= page.facts.spans);
    if (!in.intact()) return;
    key.track = track_of(cells.front().kind);
    page.overview[key] = std::move(cells);
  }
}

std::string write_page(const IndexedPage& page) {
  const PageFacts& facts = page.facts;
  Writer out;
  out.put(facts.first_sequence, facts.end_sequence, page.extent.begin_bytes, page.extent.end_bytes,
          page.last_frame_at_bytes, facts.time.begin_ns, facts.time.end_ns, facts.ends.begin_ns,
          facts.ends.end_ns, facts.spans, facts.memory_bytes, facts.flags, facts.devices.size());
  for (const std::uint16_t device : facts.devices) out.put(device);
  write_totals(page.totals, out);
  write_overview(page, out);
  return std::move(out.bytes);
}

// Bytes after those that it reads are a later version's.
bool read_page(Reader in, IndexedPage& page) {
  PageFacts& facts = page.facts;
  in.get(facts.first_sequence, facts.end_sequence, page.extent.begin_bytes, page.extent.end_bytes,
         page.last_frame_at_bytes, facts.time.begin_ns, facts.time.end_ns, facts.ends.begin_ns,
         facts.ends.end_ns, facts.spans, facts.memory_bytes, facts.flags);
  in.require(facts.first_sequence < facts.end_sequence && facts.end_sequence < kLargestCount &&
             page.extent.begin_bytes < page.extent.end_bytes &&
             facts.frames() <= (page.extent.end_bytes - page.extent.begin_bytes) / kHeaderBytes &&
             facts.spans < facts.memory_bytes && facts.memory_bytes < kLargestCount &&
             is_stored_time(facts.time) && is_stored_time(facts.ends) &&
             (facts.spans == 0 || holds(facts.time, facts.ends)));
  if (!in.intact()) return false;
  for (std::uint64_t left = in.count(); left > 0; --left) {
    std::uint16_t device = 0;
    in.get(device);
    facts.devices.insert(device);
  }
  page.totals.spans = facts.spans;
  read_totals(in, page.totals);
  read_overview(in, page);
  return in.intact() && (facts.spans == 0) == page.overview.empty();
}

}  // namespace

std::string encode_index(std::span<const IndexedPage> pages) {
  Writer out;
  out.put(pages.size());
  for (const IndexedPage& page : pages) {
    const std::string bytes = write_page(page);
    out.put(bytes.size());
    out.bytes += bytes;
  }
  return std::move(out.bytes);
}

std::optional<std::vector<IndexedPage>> decode_index(std::string_view payload) {
  std::uint64_t entries_left = kMostEntries;
  Reader in(payload, entries_left);
  std::vector<IndexedPage> pages(in.count(sizeof(IndexedPage) / sizeof(CoarseCell)));
  for (std::size_t i = 0; i < pages.size(); ++i) {
    if (!read_page(Reader(in.part(), entries_left), pages[i])) return std::nullopt;
    in.require(i == 0 || (pages[i - 1].facts.end_sequence <= pages[i].facts.first_sequence &&
                          pages[i - 1].extent.end_bytes <= pages[i].extent.begin_bytes));
  }
  if (!in.intact() || pages.empty()) return std::nullopt;
  return pages;
}

}  // namespace stepscope
