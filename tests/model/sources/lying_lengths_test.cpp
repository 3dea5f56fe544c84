// Lengths, counts and IDs that lie, under valid checksums. Each case runs in a child with little memory.
#include <flatbuffers/flatbuffers.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>

#include "model/format/messages.h"
#include "model/format/payloads.h"
#include "model/format/socket.h"
#include "model/format/stream_encoder.h"
#include "model/store/store.h"
#include "tests/model/format/recording.h"
#include "tests/model/sources/link.h"

namespace stepscope {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr StreamId kStream{7};

// Fails unless `check` passes its expectations while the process grows by no more than this.
void with_spare_memory([[maybe_unused]] std::size_t bytes, const std::function<void()>& check) {
  const auto child = [&] {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They reserve addresses without end.
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t limit_bytes = (pages * ::getpagesize()) + bytes;
    const rlimit limit{limit_bytes, limit_bytes};
    ::setrlimit(RLIMIT_AS, &limit);
#endif
    check();
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string header_claiming(std::uint32_t stored_bytes, std::uint32_t raw_bytes) {
  std::string header = plain_frame({.kind = FrameKind::Detail, .stream = kStream}).bytes;
  header.replace(8, 8, bytes_of(stored_bytes) + bytes_of(raw_bytes));
  return header.replace(60, 4, bytes_of(static_cast<std::uint32_t>(XXH3_64bits(header.data(), 60))));
}

// A root table whose field is a list of `count` offsets to one empty table.
std::string list_of_one_table(flatbuffers::voffset_t field, std::size_t count, std::size_t padding_bytes) {
  flatbuffers::FlatBufferBuilder out;
  out.CreateString(std::string(padding_bytes, ' '));
  const flatbuffers::Offset<void> table(out.EndTable(out.StartTable()));
  const auto list = out.CreateVector(std::vector(count, table));
  const auto root = out.StartTable();
  out.AddOffset(flatbuffers::FieldIndexToOffset(field), list);
  out.Finish(flatbuffers::Offset<void>(out.EndTable(root)));
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

class LyingLengths : public testing::Test {
 protected:
  // The honest frames that follow must still be read, and the damage named.
  void expect_refused(const std::string& lie, std::size_t spare_bytes = 64 * kMiB) const {
    const Definitions honest{.process = ProcessInfo{.host = "honest"}};
    write_bytes(path, lie + join_frames(StreamEncoder(StreamId{8}).encode(honest)));
    with_spare_memory(spare_bytes, [&] {
      const Recording read = read_recording(path);
      EXPECT_TRUE(read.only_stream() == StreamRecords{.definitions = {honest}});
      EXPECT_TRUE(read.repairs.contains("damaged_frame"));
    });
  }

  static std::string frame_of(FrameKind kind, std::string_view payload) {
    return Compressor().frame({.kind = kind, .stream = kStream}, payload).bytes;
  }

  Workspace space;
  const std::string path = space.path("lies");
};

TEST_F(LyingLengths, OfAFrame) {
  for (const std::uint32_t claimed : {1000U, 63U << 20U, (64U << 20U) + 1, 0xFFFFFFFFU}) {
    expect_refused(header_claiming(claimed, 10), 16 * kMiB);
    expect_refused(header_claiming(0, claimed), 16 * kMiB);
  }
}

// Checking each one's payload would read a terabyte.
TEST_F(LyingLengths, OfFramesThatAllBeginInsideOneAnother) {
  const std::string header = header_claiming(8 * kMiB, 8 * kMiB);
  std::string headers;
  while (headers.size() < 17 * kMiB) headers += header;
  expect_refused(headers, 128 * kMiB);
}

TEST_F(LyingLengths, OfCompressedContent) {
  // A zstd frame of one block, which repeats a byte 100 times.
  const auto zstd_claiming = [](std::uint64_t content_bytes) {
    return "\x28\xb5\x2f\xfd\xe0" + bytes_of(content_bytes) + std::string("\x23\x03\x00x", 4);
  };
  const auto frame = [&](std::uint32_t raw_bytes, std::uint64_t content_bytes) {
    return seal_frame(
        {.kind = FrameKind::Summary, .codec = Codec::Zstd, .raw_bytes = raw_bytes, .stream = kStream},
        zstd_claiming(content_bytes));
  };
  ASSERT_EQ(Decompressor().payload(frame(100, 100).view()), std::string(100, 'x'));
  expect_refused(frame(100, std::uint64_t{1} << 40).bytes, 16 * kMiB);
  expect_refused(frame(10, 10).bytes, 16 * kMiB);
  expect_refused(frame(60 * kMiB, 60 * kMiB).bytes, 128 * kMiB);
}

TEST_F(LyingLengths, OfColumns) {
  const auto counts = [](std::uint32_t count) { return bytes_of(count) + bytes_of(count) + bytes_of(count); };
  for (const std::string& payload :
       {counts(0xFFFFFFFF), counts(1U << 20U), counts(1) + bytes_of(1U) + bytes_of(0xFFFFFFFFU) + "short"}) {
    expect_refused(frame_of(FrameKind::Detail, payload), 16 * kMiB);
  }
}

TEST_F(LyingLengths, OfAListInEachKindOfFlatBuffer) {
  for (const auto& [kind, field] : {std::pair(FrameKind::Definitions, 1),
                                    {FrameKind::Summary, 4},
                                    {FrameKind::Tensor, 0},
                                    {FrameKind::History, 0},
                                    {FrameKind::Evicted, 0}}) {
    std::string payload = list_of_one_table(field, 0x77, 2000);
    payload.replace(payload.find(bytes_of(0x77U)), 4, bytes_of(0x3FFFFFFFU));
    expect_refused(frame_of(kind, payload), 16 * kMiB);
    expect_refused(frame_of(kind, list_of_one_table(field, 1'000'000, 0)));
  }
}

// The payload is long enough to back the count, but each record takes far more than its eight bytes.
TEST_F(LyingLengths, OfAListWhoseRecordsWouldFillTheMemory) {
  constexpr std::size_t kCount = 3'000'000;
  constexpr int kObservations = 11;
  expect_refused(frame_of(FrameKind::Summary, list_of_one_table(kObservations, kCount, 5 * kCount)),
                 128 * kMiB);
}

TEST_F(LyingLengths, OfIdsThatSizeATable) {
  std::string frames;
  for (std::uint64_t stream = 1; stream <= 300; ++stream) {
    Definitions definitions;
    for (const std::uint32_t id : {30'000U, 0xFFFFFFFFU}) {
      definitions.strings.push_back({StringId{id}, "far"});
      definitions.specs.push_back({.id = SpecId{id}});
      definitions.threads.push_back({.id = ThreadId{id}});
      definitions.modules.push_back({.id = ModuleId{id}});
      definitions.parameters.push_back({.id = ParameterId{id}});
    }
    const Span span{.id = SpanId{~0ULL}, .thread = ThreadId{~0U}, .depth = 0xFFFF, .name = StringId{~0U}};
    StreamEncoder encoder{StreamId{stream}};
    frames += join_frames(encoder.encode(definitions));
    frames += join_frames(encoder.encode(Detail{.spans = {span}}));
    frames += join_frames(encoder.encode(Summary{.open_spans = {.spans = {span}}}));
  }
  write_bytes(path, frames);
  with_spare_memory(192 * kMiB, [&] {
    Store store;
    read_source(path, store);
    const SnapshotPtr snapshot = store.snapshot();
    EXPECT_EQ(snapshot->processes.size(), 300U);
    ASSERT_EQ(snapshot->repairs.size(), 1U);
    EXPECT_EQ(snapshot->repairs[0].kind, "invalid_record");
  });
}

// ZeroMQ's greeting and handshake as a socket of that type, and the head of a message of that size.
std::string message_claiming(std::string_view type, std::uint64_t message_bytes) {
  std::string greeting = std::string("\xff\0\0\0\0\0\0\0\0\x7f\3\0NULL", 16);
  greeting.resize(64);
  const std::string ready = std::string("\5READY\13Socket-Type\0\0\0\6", 22) + std::string(type);
  return greeting + '\4' + static_cast<char>(ready.size()) + ready + '\2' +
         bytes_of(__builtin_bswap64(message_bytes));
}

bool is_hung_up_on(const FileDescriptor& socket) {
  return eventually([&] {
    pollfd state{.fd = socket.get(), .events = POLLRDHUP};
    return ::poll(&state, 1, 0) > 0;
  });
}

// Every thread takes a stack, and an arena of 64 MiB.
constexpr std::size_t kSpareWithThreadsBytes = 1024 * kMiB;

TEST_F(LyingLengths, OfAMessageToTheJob) {
  with_spare_memory(kSpareWithThreadsBytes, [&] {
    FakeTrainer trainer(small_options(space.capture(), space.address()));
    trainer.run_steps(20);
    for (const std::uint64_t claimed : {kMaxRequestBytes + 1, 4096 * kMiB, std::size_t{1} << 62}) {
      const FileDescriptor liar = unix_socket(space.path("run"), SocketEnd::Connected);
      ASSERT_TRUE(send_all(liar, message_claiming("DEALER", claimed)));
      EXPECT_TRUE(is_hung_up_on(liar)) << claimed;
    }
    constexpr std::uint64_t kMost = std::numeric_limits<std::uint64_t>::max();
    Request absurd{kMost, kMost, Subscribe{true, {kMost, kMost}}};
    absurd.subscribe->cursor.details.insert(1, kMost);
    ViewerContext context;
    ViewerSocket socket(context, space.address());
    socket.send(absurd);
    EXPECT_TRUE(eventually([&] { return socket.receive().has_value(); }));

    EXPECT_TRUE(read_recording(space.address()).only_stream() == trainer.published());
    EXPECT_TRUE(trainer.warnings().empty());
  });
}

TEST_F(LyingLengths, OfAMessageToTheViewer) {
  with_spare_memory(kSpareWithThreadsBytes, [&] {
    const FileDescriptor listener = unix_socket(space.path("run"), SocketEnd::Listening);
    for (const std::uint64_t claimed : {kHeaderBytes + kMaxPayloadBytes + 1, 4096 * kMiB}) {
      ViewerContext context;
      ViewerSocket viewer(context, space.address());
      const FileDescriptor liar(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      ASSERT_TRUE(send_all(liar, message_claiming("ROUTER", claimed)));
      EXPECT_TRUE(is_hung_up_on(liar)) << claimed;
      EXPECT_FALSE(viewer.receive());
    }
  });
}

}  // namespace
}  // namespace stepscope
