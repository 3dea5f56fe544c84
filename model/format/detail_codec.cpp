#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "model/format/columns.h"
#include "model/format/known_values.h"
#include "model/format/payloads.h"

namespace stepscope {
namespace {

using columns::Below;
using columns::Delta;
using columns::NearHighest;
using columns::Plain;
using columns::SparseDelta;
using columns::Tag;

struct Counts {
  std::uint32_t spans = 0;
  std::uint32_t tensors = 0;
  std::uint32_t allocations = 0;
};

constexpr std::uint32_t kKnownColumns = 49;

// Reaches a field through one member pointer, or several for a nested one.
template <auto... Members>
struct Field {
  static auto& of(auto& record) { return (record.*....*Members); }
};

constexpr auto kEnd = [](const Span& span) { return static_cast<std::uint64_t>(span.end_ns); };
constexpr auto kDuration = [](const Span& span) {
  return kEnd(span) - static_cast<std::uint64_t>(span.begin_ns);
};

// The layout, for both directions. IDs are stored in captures: append only, and raise kKnownColumns.
void for_each_column(auto& detail, auto& coder) {
  coder.column(1, detail.spans, Field<&Span::id>{}, Delta{});
  coder.column(2, detail.spans, Field<&Span::end_ns>{}, Delta{});
  coder.column(3, detail.spans, Field<&Span::begin_ns>{}, Below<decltype(kEnd)>{});
  coder.column(4, detail.spans, Field<&Span::self_ns>{}, Below<decltype(kDuration)>{});
  coder.column(5, detail.spans, Field<&Span::thread>{}, Plain{});
  coder.column(6, detail.spans, Field<&Span::depth>{}, Plain{});
  coder.column(7, detail.spans, Field<&Span::kind>{}, Plain{});
  coder.column(8, detail.spans, Field<&Span::flags>{}, Plain{});
  coder.column(9, detail.spans, Field<&Span::name>{}, Plain{});
  coder.column(10, detail.spans, Field<&Span::schema>{}, Plain{});
  coder.column(11, detail.spans, Field<&Span::source>{}, Plain{});
  coder.column(12, detail.spans, Field<&Span::module>{}, Plain{});
  coder.column(13, detail.spans, Field<&Span::parameter>{}, Plain{});
  coder.column(14, detail.spans, Field<&Span::forward, &SpanRef::id>{}, SparseDelta{});
  coder.column(15, detail.spans, Field<&Span::forward, &SpanRef::thread>{}, Plain{});
  coder.column(16, detail.spans, Field<&Span::forward, &SpanRef::begin_ns>{}, SparseDelta{});
  coder.column(17, detail.spans, Field<&Span::input_count>{}, Plain{});
  coder.column(18, detail.spans, Field<&Span::output_count>{}, Plain{});

  coder.column(21, detail.tensors, Field<&TensorUse::offset>{}, Plain{});
  coder.column(22, detail.tensors, Field<&TensorUse::spec>{}, Plain{});
  coder.column(23, detail.tensors, Field<&TensorUse::position>{}, Plain{});
  coder.column(24, detail.tensors, Field<&TensorUse::flags>{}, Plain{});

  coder.column(25, detail.allocations, Field<&AllocationEvent::time_ns>{}, Delta{});
  coder.column(26, detail.allocations, Field<&AllocationEvent::id>{}, Delta{});
  coder.column(27, detail.allocations, Field<&AllocationEvent::bytes>{}, Plain{});
  coder.column(28, detail.allocations, Field<&AllocationEvent::span>{}, SparseDelta{});
  coder.column(29, detail.allocations, Field<&AllocationEvent::kind>{}, Plain{});

  coder.column(30, detail.spans, Field<&Span::true_arguments>{}, Plain{});
  coder.column(32, detail.tensors, Field<&TensorUse::storage_bytes>{}, Plain{});
  coder.column(33, detail.allocations, Field<&AllocationEvent::device>{}, Plain{});

  coder.column(46, detail.tensors, Field<&TensorUse::tensor>{}, NearHighest{});
  coder.column(47, detail.tensors, Field<&TensorUse::storage>{}, NearHighest{});
  coder.column(48, detail.tensors, Field<&TensorUse::allocation>{}, NearHighest{});
}

// Only read. Version 1 has these in place of 46 to 48.
void for_each_retired_column(Detail& detail, auto& reader) {
  reader.column(19, detail.tensors, Field<&TensorUse::tensor>{}, SparseDelta{});
  reader.column(20, detail.tensors, Field<&TensorUse::storage>{}, SparseDelta{});
  reader.column(31, detail.tensors, Field<&TensorUse::allocation>{}, SparseDelta{});
}

// The spans' kinds say how many launches there are, so these are read after them.
void for_each_launch_column(auto& launches, auto& coder) {
  coder.column(34, launches, Field<&Launch::call, &SpanRef::id>{}, SparseDelta{});
  coder.column(35, launches, Field<&Launch::call, &SpanRef::thread>{}, Plain{});
  coder.column(36, launches, Field<&Launch::call, &SpanRef::begin_ns>{}, SparseDelta{});
  coder.column(37, launches, Field<&Launch::call_ns>{}, Plain{});
  coder.column(38, launches, Field<&Launch::op, &SpanRef::id>{}, SparseDelta{});
  coder.column(39, launches, Field<&Launch::op, &SpanRef::thread>{}, Plain{});
  coder.column(40, launches, Field<&Launch::op, &SpanRef::begin_ns>{}, SparseDelta{});
  coder.column(41, launches, Field<&Launch::correlation>{}, SparseDelta{});
  coder.column(42, launches, Field<&Launch::bytes>{}, Plain{});
  coder.column(43, launches, Field<&Launch::graph_node>{}, SparseDelta{});
  coder.column(44, launches, Field<&Launch::graph>{}, Plain{});
  coder.column(45, launches, Field<&Launch::arguments>{}, Plain{});
}

bool has_valid_times(const Launch& launch) {
  return is_valid_time(launch.call.begin_ns) && launch.call_ns >= 0 && is_valid_time(launch.call_ns) &&
         is_valid_time(launch.op.begin_ns);
}

class ColumnWriter {
 public:
  ColumnWriter(std::string& buffer, const Counts& counts) : buffer_(buffer) {
    std::memcpy(room_for(sizeof counts), &counts, sizeof counts);
    size_ = sizeof counts;
  }

  void column(std::uint32_t id, const auto& records, auto field, auto coding) {
    char* const tag_at = room_for(sizeof(Tag) + (records.size() * columns::kMaxVarintBytes));
    char* const begin = tag_at + sizeof(Tag);
    char* out = begin;
    std::uint64_t any_bits = 0;
    for (const auto& record : records) {
      const auto value = static_cast<std::uint64_t>(field.of(record));
      any_bits |= value;
      out = columns::write_varint(out, coding.encode(record, value));
    }
    // A column of zeros is left out, unless it is needed to back the count of its records.
    if (any_bits == 0 && size_ >= records.size()) return;
    const Tag tag{id, static_cast<std::uint32_t>(out - begin)};
    std::memcpy(tag_at, &tag, sizeof tag);
    size_ += sizeof tag + tag.bytes;
  }

  std::string_view payload() const { return {buffer_.data(), size_}; }

 private:
  char* room_for(std::size_t bytes) {
    if (buffer_.size() < size_ + bytes) buffer_.resize(size_ + bytes);
    return buffer_.data() + size_;
  }

  std::string& buffer_;
  std::size_t size_ = 0;
};

class ColumnReader {
 public:
  explicit ColumnReader(std::string_view bytes) {
    Tag tag;
    while (bytes.size() >= sizeof tag) {
      bytes.copy(reinterpret_cast<char*>(&tag), sizeof tag);
      if (tag.bytes > bytes.size() - sizeof tag) break;
      if (tag.id < kKnownColumns) columns_[tag.id] = bytes.substr(sizeof tag, tag.bytes);
      bytes.remove_prefix(sizeof tag + tag.bytes);
    }
    intact_ = bytes.empty();
  }

  void column(std::uint32_t id, auto& records, auto field, auto coding) {
    if (!columns_[id]) return;
    const char* in = columns_[id]->data();
    const char* const end = in + columns_[id]->size();
    std::uint64_t lost_bits = 0;
    for (auto& record : records) {
      std::uint64_t code = 0;
      if (!columns::read_varint(in, end, code)) {
        intact_ = false;
        return;
      }
      const std::uint64_t value = coding.decode(record, code);
      auto& target = field.of(record);
      target = static_cast<std::remove_reference_t<decltype(target)>>(value);
      lost_bits |= value ^ static_cast<std::uint64_t>(target);
    }
    intact_ = intact_ && in == end && lost_bits == 0;
  }

  bool intact() const { return intact_; }

 private:
  std::array<std::optional<std::string_view>, kKnownColumns> columns_;
  bool intact_ = true;
};

bool is_from_later_version(const Span& span) { return !is_known(span.kind); }

void remove_unknown_spans(Detail& detail) {
  if (std::ranges::none_of(detail.spans, is_from_later_version)) return;
  std::vector<TensorUse> kept;
  auto first = detail.tensors.cbegin();
  for (const Span& span : detail.spans) {
    const auto last = first + span.input_count + span.output_count;
    if (!is_from_later_version(span)) kept.insert(kept.end(), first, last);
    first = last;
  }
  detail.tensors = std::move(kept);
  std::erase_if(detail.spans, is_from_later_version);
}

}  // namespace

bool is_consistent(const Detail& detail) {
  std::uint64_t tensors = 0;
  for (const Span& span : detail.spans) {
    if (span.end_ns < span.begin_ns || !is_valid_time(span.begin_ns) || !is_valid_time(span.end_ns) ||
        !is_valid_time(span.self_ns) || !is_valid_time(span.forward.begin_ns)) {
      return false;
    }
    tensors += std::uint64_t{span.input_count} + span.output_count;
  }
  return tensors == detail.tensors.size() && detail.launches.size() == count_launches(detail.spans) &&
         std::ranges::all_of(detail.launches, has_valid_times) &&
         std::ranges::all_of(detail.allocations, is_valid_time, &AllocationEvent::time_ns);
}

std::string_view encode_payload(const Detail& detail, std::string& buffer) {
  ColumnWriter writer(buffer, {static_cast<std::uint32_t>(detail.spans.size()),
                               static_cast<std::uint32_t>(detail.tensors.size()),
                               static_cast<std::uint32_t>(detail.allocations.size())});
  for_each_column(detail, writer);
  for_each_launch_column(detail.launches, writer);
  return writer.payload();
}

std::optional<Detail> decode_detail(std::string_view payload) {
  Counts counts;
  if (payload.copy(reinterpret_cast<char*>(&counts), sizeof counts) != sizeof counts) return std::nullopt;
  if (std::max({counts.spans, counts.tensors, counts.allocations}) >
      std::min(kMaxDetailRecords, payload.size())) {
    return std::nullopt;
  }
  ColumnReader reader(payload.substr(sizeof counts));
  if (!reader.intact()) return std::nullopt;

  Detail detail;
  detail.spans.resize(counts.spans);
  detail.tensors.resize(counts.tensors);
  detail.allocations.resize(counts.allocations);
  for_each_retired_column(detail, reader);
  for_each_column(detail, reader);
  detail.launches.resize(count_launches(detail.spans));
  for_each_launch_column(detail.launches, reader);
  if (!reader.intact() || !is_consistent(detail)) return std::nullopt;

  remove_unknown_spans(detail);
  std::erase_if(detail.allocations, [](const AllocationEvent& event) { return !is_known(event.kind); });
  return detail;
}

}  // namespace stepscope
