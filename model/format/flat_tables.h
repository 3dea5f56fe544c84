// What the FlatBuffers codecs share.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "model/format/payloads.h"

namespace stepscope {

using FlatBuilder = flatbuffers::FlatBufferBuilder;

inline auto write_text(FlatBuilder& builder, std::string_view text) {
  text = text.substr(0, kMaxTextBytes);
  return builder.CreateString(text.data(), text.size());
}

// An empty list is left out.
template <typename Record, typename Write>
auto write_list(FlatBuilder& builder, const std::vector<Record>& records, Write write) {
  std::vector<std::invoke_result_t<Write, FlatBuilder&, const Record&>> offsets;
  offsets.reserve(records.size());
  for (const Record& record : records) offsets.push_back(write(builder, record));
  using List = decltype(builder.CreateVector(offsets));
  return records.empty() ? List{} : builder.CreateVector(offsets);
}

template <typename Table>
std::string_view finish_payload(FlatBuilder& builder, flatbuffers::Offset<Table> root) {
  builder.Finish(root);
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

// Copies out of a verified payload. Offsets may point many times at one long string or list, so what is
// copied is counted, and may not exceed the size of the payload.
class FlatReader {
 public:
  explicit FlatReader(std::string_view payload) : payload_(payload), budget_bytes_(payload.size()) {}

  // Null if the payload is damaged.
  template <typename Table>
  const Table* root() const {
    flatbuffers::Verifier::Options options;
    options.max_tables = static_cast<flatbuffers::uoffset_t>(payload_.size() / kLeastTableBytes);
    flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(payload_.data()), payload_.size(),
                                   options);
    return verifier.VerifyBuffer<Table>(nullptr) ? flatbuffers::GetRoot<Table>(payload_.data()) : nullptr;
  }

  std::string text(const flatbuffers::String* text) { return text && spend(text->size()) ? text->str() : ""; }

  template <typename Value, typename Stored>
  std::vector<Value> numbers(const flatbuffers::Vector<Stored>* stored) {
    std::vector<Value> values;
    if (!stored || !spend(stored->size() * sizeof(Stored))) return values;
    // The verifier checks the alignment of a list's length, not of its elements.
    values.resize(stored->size());
    static_assert(sizeof(Value) == sizeof(Stored));
    if (!values.empty()) std::memcpy(values.data(), stored->Data(), values.size() * sizeof(Value));
    return values;
  }

  // `read` returns the record, or an empty optional to leave it out.
  template <typename Record, typename Tables, typename Read>
  std::vector<Record> list(const Tables* tables, Read read) {
    std::vector<Record> records;
    if (!tables || !spend(tables->size() * kLeastTableBytes)) return records;
    record_bytes_ += tables->size() * sizeof(Record);
    overspent_ = record_bytes_ > kMostRecordBytes;
    if (overspent_) return records;
    records.reserve(tables->size());
    for (const auto* table : *tables) {
      std::optional<Record> record = read(*this, *table);
      if (record) records.push_back(std::move(*record));
    }
    return records;
  }

  bool overspent() const { return overspent_; }

 private:
  static constexpr std::size_t kLeastTableBytes = 8;  // The offset to it, and its own to its field list.
  // A record may be twenty times the size of its table. No real frame comes near this.
  static constexpr std::size_t kMostRecordBytes = std::size_t{256} << 20;

  bool spend(std::size_t bytes) {
    overspent_ = overspent_ || bytes > budget_bytes_;
    if (!overspent_) budget_bytes_ -= bytes;
    return !overspent_;
  }

  std::string_view payload_;
  std::size_t budget_bytes_;
  std::size_t record_bytes_ = 0;
  bool overspent_ = false;
};

}  // namespace stepscope
