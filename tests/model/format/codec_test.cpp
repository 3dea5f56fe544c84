#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "model/format/columns.h"
#include "model/format/error.h"
#include "model/format/messages.h"
#include "model/format/payloads.h"
#include "model/format/stream_encoder.h"
#include "tests/model/format/random_records.h"

namespace stepscope {
namespace {

constexpr StreamId kStream{7};
constexpr std::size_t kCountsBytes = 12;

std::string payload_of(const auto& batch) {
  std::string buffer;
  return std::string(encode_payload(batch, buffer));
}

auto decode_frame(const Frame& frame, auto decode) {
  Decompressor decompressor;
  return decode(decompressor.payload(parse_frame(frame.bytes).value()).value()).value();
}

template <typename Record>
void append(std::vector<Record>& all, const std::vector<Record>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::string column(std::uint32_t id, const std::string& bytes) {
  const columns::Tag tag{id, static_cast<std::uint32_t>(bytes.size())};
  return std::string(reinterpret_cast<const char*>(&tag), sizeof tag) + bytes;
}

std::string counts(std::uint32_t spans, std::uint32_t tensors = 0) {
  const std::array<std::uint32_t, 3> values{spans, tensors, 0};
  return {reinterpret_cast<const char*>(values.data()), kCountsBytes};
}

TEST(Codec, RandomBatchesSurviveTheRoundTrip) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    RandomRecords random(seed);
    StreamEncoder encoder(kStream);
    const Definitions definitions = random.definitions(seed % 9);
    const Detail detail = random.detail(seed * 3);
    Summary summary = random.summary(seed % 7);
    summary.ended = seed % 2 == 0;

    EXPECT_TRUE(decode_frame(encoder.encode(definitions).at(0), decode_definitions) == definitions) << seed;
    EXPECT_TRUE(decode_frame(encoder.encode(detail).at(0), decode_detail) == detail) << seed;
    const Frame summary_frame = encoder.encode(summary).at(0);
    summary.definition_frames = summary.detail_frames = 1;
    EXPECT_TRUE(decode_frame(summary_frame, decode_summary) == summary) << seed;
  }
}

TEST(Codec, IdsSurviveAtEveryEdgeOfTheReach) {
  constexpr std::uint64_t kReach = columns::NearHighest::kReach;
  for (const std::uint64_t highest : {std::uint64_t{1}, kReach + 2, 3 * kReach, UINT64_MAX - 1}) {
    columns::NearHighest before;
    before.encode(0, highest);
    for (const std::uint64_t edge : {std::uint64_t{0}, before.centre - kReach, before.centre + kReach}) {
      for (const std::uint64_t id : {edge - 1, edge, edge + 1}) {
        columns::NearHighest writer = before;
        columns::NearHighest reader = before;
        EXPECT_EQ(reader.decode(0, writer.encode(0, id)), id);
        EXPECT_EQ(reader.centre, writer.centre);
      }
    }
  }
}

TEST(Codec, KeepsNonFiniteValuesAndRecordsThatAreAllZero) {
  const Summary summary{
      .scalars = {{.value = std::nan("")}, {.value = -std::numeric_limits<double>::infinity()}}};
  const Summary read = decode_summary(payload_of(summary)).value();
  EXPECT_TRUE(std::isnan(read.scalars.at(0).value));
  EXPECT_EQ(read.scalars.at(1), summary.scalars.at(1));

  const Detail zeros{.spans = std::vector<Span>(500), .allocations = std::vector<AllocationEvent>(5000)};
  EXPECT_TRUE(decode_detail(payload_of(zeros)) == zeros);
  const Definitions blanks{.strings = std::vector<StringDefinition>(500)};
  EXPECT_TRUE(decode_definitions(payload_of(blanks)) == blanks);
  const Summary empties{.marks = std::vector<Mark>(500)};
  EXPECT_TRUE(decode_summary(payload_of(empties)) == empties);
}

TEST(Codec, HeaderHasTheNumberTheTimeRangeAndTheDefinitionsNeeded) {
  StreamEncoder encoder(kStream);
  encoder.encode(Definitions{});
  encoder.encode(Definitions{});
  encoder.encode(Detail{});
  const Detail detail{.spans = {{.begin_ns = 50, .end_ns = 90}}, .allocations = {{.time_ns = 40}}};
  const FrameHeader header = parse_header(encoder.encode(detail).at(0).bytes).value();
  EXPECT_EQ(header.stream, kStream);
  EXPECT_EQ(header.sequence, 1U);
  EXPECT_EQ(header.definition_frames, 2U);
  EXPECT_EQ(header.begin_ns, 40);
  EXPECT_EQ(header.end_ns, 90);
}

// Not among the random records, which stand for captures: a trace is packed by other rules.
TEST(Codec, KeepsWhereATraceCameFrom) {
  const Definitions definitions{.process =
                                    ProcessInfo{.trace = TraceOrigin{"a.json", {{"cpu_op", 7}}, "{}"}}};
  const std::vector<Frame> frames = StreamEncoder(kStream).encode(definitions);
  EXPECT_EQ(decode_frame(frames.at(0), decode_definitions).process, definitions.process);
}

TEST(Codec, SplitsBatchesThatOutgrowAFrame) {
  constexpr std::size_t kLimit = 2000;
  RandomRecords random(1);
  StreamEncoder encoder(kStream, kLimit);

  Definitions definitions = random.definitions(60);
  definitions.process = ProcessInfo{.host = "node"};
  Definitions joined;
  for (const Frame& frame : encoder.encode(definitions)) {
    EXPECT_LE(frame.header.raw_bytes, kLimit);
    const Definitions part = decode_frame(frame, decode_definitions);
    EXPECT_EQ(part.process.has_value(), frame.header.sequence == 0);
    append(joined.strings, part.strings);
    append(joined.optimizers, part.optimizers);
  }
  EXPECT_EQ(joined.strings, definitions.strings);
  EXPECT_EQ(joined.optimizers, definitions.optimizers);

  const Detail detail = random.detail(200);
  Detail details;
  const std::vector<Frame> detail_frames = encoder.encode(detail);
  for (const Frame& frame : detail_frames) {
    const Detail part = decode_frame(frame, decode_detail);
    append(details.spans, part.spans);
    append(details.tensors, part.tensors);
    append(details.allocations, part.allocations);
    append(details.launches, part.launches);
  }
  EXPECT_TRUE(details == detail);

  Summary summary = random.summary(30);
  summary.ended = true;
  const std::vector<Frame> summary_frames = encoder.encode(summary);
  ASSERT_GT(summary_frames.size(), 1U);
  for (const Frame& frame : summary_frames) {
    const Summary part = decode_frame(frame, decode_summary);
    EXPECT_EQ(part.ended, &frame == &summary_frames.back());
    EXPECT_EQ(part.detail_frames, detail_frames.size());
  }
}

TEST(Codec, SplitsDetailWithMoreRecordsThanAReaderAccepts) {
  const Detail detail{.allocations = std::vector<AllocationEvent>(kMaxDetailRecords + 1)};
  std::size_t read = 0;
  for (const Frame& frame : StreamEncoder(kStream).encode(detail))
    read += decode_frame(frame, decode_detail).allocations.size();
  EXPECT_EQ(read, detail.allocations.size());
}

TEST(Codec, RefusesToWriteWhatAReaderWouldRefuse) {
  StreamEncoder encoder(kStream, 1000);
  EXPECT_THROW(encoder.encode(Detail{.spans = {{.begin_ns = 2, .end_ns = 1}}}), Error);
  EXPECT_THROW(encoder.encode(Detail{.spans = {{.input_count = 1}}}), Error);
  EXPECT_THROW(encoder.encode(Summary{.until_ns = std::numeric_limits<std::int64_t>::min()}), Error);
  EXPECT_THROW(encoder.encode(Definitions{.strings = {{}, {.text = std::string(2000, 'x')}}}), Error);
  EXPECT_EQ(encoder.encode(Detail{}).at(0).header.sequence, 0U);
  EXPECT_EQ(encoder.encode(Definitions{}).at(0).header.sequence, 0U);
}

TEST(Codec, SkipsRecordsWithEnumValuesOfALaterVersion) {
  constexpr std::uint8_t kLater = 200;
  const Detail detail{.spans = {{.id = SpanId{1}, .kind = SpanKind{kLater}, .input_count = 2},
                                {.id = SpanId{2}, .output_count = 1}},
                      .tensors = {{.tensor = TensorId{1}}, {.tensor = TensorId{2}}, {.tensor = TensorId{3}}},
                      .allocations = {{.kind = AllocationKind{kLater}}}};
  EXPECT_TRUE(decode_detail(payload_of(detail)) ==
              (Detail{.spans = {detail.spans[1]}, .tensors = {detail.tensors[2]}}));

  const Summary summary{
      .marks = {{.kind = MarkKind{kLater}}, {.time_ns = 4}},
      .gradients = {{.point = ReadPoint{kLater}}, {.rows = {{.state = GradientState{kLater}}}}},
      .scalars = {{.kind = ScalarKind{kLater}}},
      .bindings = {{.role = BindingRole{kLater}}}};
  EXPECT_TRUE(decode_summary(payload_of(summary)) == (Summary{.marks = {{.time_ns = 4}}, .gradients = {{}}}));

  const Definitions definitions{.process =
                                    ProcessInfo{.detail = DetailMode{kLater}, .role = ProcessRole{kLater}}};
  EXPECT_TRUE(decode_definitions(payload_of(definitions)).value().process == ProcessInfo{});
}

TEST(Codec, SkipsUnknownColumnsAndReadsMissingOnesAsZero) {
  const Detail detail = RandomRecords(1).detail(10);
  EXPECT_TRUE(decode_detail(payload_of(detail).insert(kCountsBytes, column(999, "\xff\xff later"))) ==
              detail);

  const Detail only_names{.spans = {{.name = StringId{5}}, {.name = StringId{6}}}};
  EXPECT_TRUE(decode_detail(counts(2) + column(9, "\x05\x06")) == only_names);
}

TEST(Codec, RefusesDetailThatContradictsItself) {
  const std::string names = column(9, "\x05\x06");
  EXPECT_FALSE(decode_detail(counts(1) + names)) << "values left over";
  EXPECT_FALSE(decode_detail(counts(3) + names)) << "too few values";
  EXPECT_FALSE(decode_detail(counts(0xFFFFFFFF) + names)) << "absurd count";
  EXPECT_FALSE(decode_detail(counts(100'000))) << "a count that no bytes back";
  EXPECT_FALSE(decode_detail(counts(2, 1) + names)) << "a tensor of no span";
  EXPECT_FALSE(decode_detail(counts(1) + column(6, "\xff\xff\x7f"))) << "a depth beyond 16 bits";
  EXPECT_FALSE(decode_detail(counts(1) + column(1, std::string(11, '\xff')))) << "an endless varint";
  EXPECT_FALSE(decode_detail(payload_of(Detail{.spans = {{.begin_ns = 2, .end_ns = 1}}})))
      << "negative duration";
}

// Checksums stop accidents before they get here; this is for files that were made wrongly.
TEST(Codec, MangledPayloadsAreRefusedOrConsistent) {
  std::mt19937 random(1);
  const auto mangle = [&](const std::string& payload, auto decode) {
    int refused = 0;
    for (int attempt = 0; attempt < 3000; ++attempt) {
      std::string bytes = payload.substr(0, attempt % 5 == 0 ? random() % payload.size() : payload.size());
      for (int i = 0; i < 3 && !bytes.empty(); ++i)
        bytes[random() % bytes.size()] = static_cast<char>(random());
      const auto batch = decode(bytes);
      EXPECT_TRUE(!batch || is_consistent(*batch));
      refused += batch ? 0 : 1;
    }
    EXPECT_GT(refused, 0);
  };
  RandomRecords records(1);
  mangle(payload_of(records.definitions(3)), decode_definitions);
  mangle(payload_of(records.summary(3)), decode_summary);
  mangle(payload_of(records.detail(5)), decode_detail);
}

TEST(Codec, MessagesSurviveTheRoundTrip) {
  Request request{3, 4000, Subscribe{true, {5, 6}}};
  request.subscribe->cursor.details.insert(2, 9);
  request.subscribe->cursor.details.insert(20);
  EXPECT_TRUE(decode_request(encode_message(request).view()) == request);
  EXPECT_TRUE(decode_request(encode_message(Request{}).view()) == Request{});

  const Status status{kStream, true, "/a", {"ipc:///b", "ipc:///c"}, 3, true, true, 99};
  EXPECT_TRUE(decode_status(encode_message(status).view()) == status);
  EXPECT_FALSE(decode_request(encode_message(status).view()));
}

TEST(Codec, AFragmentedCursorStillFitsInARequest) {
  Request request{.subscribe = Subscribe{}};
  for (std::uint64_t i = 0; i < 100'000; ++i) request.subscribe->cursor.details.insert(2 * i);
  EXPECT_LE(encode_message(request).bytes.size(), kMaxRequestBytes);
}

}  // namespace
}  // namespace stepscope
