// A capture with every kind of frame, as a folder and packed, cut at every byte and with bits flipped.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>
#include <tuple>

#include "model/export/pack.h"
#include "model/format/capture_layout.h"
#include "model/format/retention_codec.h"
#include "model/format/stream_encoder.h"
#include "model/format/tensor_copy.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using FrameName = std::tuple<StreamId, FrameKind, std::uint64_t>;
using FrameNames = std::set<FrameName>;

FrameName name_of(const FrameHeader& header) { return {header.stream, header.kind, header.sequence}; }

Detail one_span(std::uint64_t id) { return {.spans = {{.id = SpanId{id}, .begin_ns = 10, .end_ns = 20}}}; }

struct Outcome {
  FrameNames frames;
  Recording records;
  std::string error;

  bool names(const std::string& repair) const { return records.repairs.contains(repair); }
  bool seems_whole() const {
    return error.empty() && records.repairs.empty() &&
           std::ranges::all_of(records.streams, [](const auto& entry) {
             return !entry.second.summaries.empty() && entry.second.summaries.back().ended;
           });
  }
};

class Damage : public testing::TestWithParam<bool> {
 protected:
  Damage() {
    publish_a_stream();
    write_a_trimmed_stream();
    if (is_packed()) pack_capture(space.capture(), source, Overwrite::Refuse);
    for (const std::string& path : is_packed() ? std::vector{source} : space.segments(".frames"))
      files[path] = split_frames(read_bytes(path));
    whole = read();
  }

  static bool is_packed() { return GetParam(); }

  Outcome read() const {
    Outcome outcome;
    const auto note = [&](const FrameView& frame) {
      EXPECT_TRUE(outcome.frames.insert(name_of(frame.header)).second) << "a frame came twice";
    };
    outcome.error = error_of([&] { read_source(source, outcome.records, {.on_frame = note}); });
    return outcome;
  }

  Outcome read_with(const std::string& path, std::string_view bytes) const {
    fs::remove(path);  // Truncating in place makes some file systems flush.
    write_bytes(path, bytes);
    return read();
  }

  // Of those that the whole gives, without this file's frames [first, end) unless another file repeats them.
  FrameNames intact_without(const std::string& path, std::size_t first, std::size_t end) const {
    FrameNames names;
    for (const auto& [file, frames] : files) {
      for (std::size_t i = 0; i < frames.size(); ++i) {
        const FrameName name = name_of(frames[i].header);
        if ((file != path || i < first || i >= end) && whole.frames.contains(name)) names.insert(name);
      }
    }
    return names;
  }

  Workspace space;
  const std::string source = is_packed() ? space.path("packed") : space.capture();
  std::map<std::string, std::vector<Frame>> files;
  Outcome whole;

 private:
  void publish_a_stream() const {
    Publisher publisher({.capture_path = space.capture(), .page_bytes = 1});  // So that it is indexed.
    publisher.publish(Definitions{.process = ProcessInfo{.host = "published"}});
    std::ignore = publisher.publish(one_span(1));
    publisher.publish(Summary{.until_ns = 30, .open_spans = one_span(2)});
    publisher.publish({.heads = {{.id = CopyId{1}, .outcome = CopyOutcome::IsNone}}}, CopyReason::Fetched,
                      false);
    std::ignore = publisher.publish(one_span(2));
    publisher.publish(Summary{.until_ns = 40, .ended = true});
  }

  // Its first summary is compacted, and its first detail evicted.
  void write_a_trimmed_stream() const {
    constexpr StreamId kStream{7};
    StreamEncoder encoder(kStream);
    const std::string definitions = join_frames(encoder.encode(Definitions{.process = ProcessInfo{}}));
    const auto write = [&](FrameKind kind, std::uint64_t first, const std::string& bytes) {
      write_bytes(space.capture() + "/" + SegmentName{kStream, kind, first}.file_name(), bytes);
    };
    encoder.encode(one_span(1));
    encoder.encode(Summary{.until_ns = 30});
    write(FrameKind::History, 1, definitions + history_frame(kStream, 1, {}).bytes);
    write(FrameKind::Evicted, 0, evicted_frame(kStream, {{0, 1, {10, 20}}}).bytes);
    write(FrameKind::Detail, 1, definitions + join_frames(encoder.encode(one_span(2))));
    write(FrameKind::Summary, 1,
          definitions + join_frames(encoder.encode(Summary{.until_ns = 40, .ended = true})));
  }
};

TEST_P(Damage, TheCaptureHasEveryKindOfFrameAndIsWhole) {
  EXPECT_TRUE(whole.seems_whole());
  std::set<FrameKind> kinds;
  for (const auto& [path, frames] : files) {
    for (const Frame& frame : frames) kinds.insert(frame.header.kind);
  }
  for (const FrameKind kind : {FrameKind::Definitions, FrameKind::Summary, FrameKind::Detail,
                               FrameKind::Tensor, FrameKind::History, FrameKind::Evicted}) {
    EXPECT_TRUE(kinds.contains(kind)) << raw(kind);
  }
  EXPECT_TRUE(is_packed() || kinds.contains(FrameKind::Index));
}

TEST_P(Damage, ACutAtAnyByteGivesEveryIntactFrameAndIsNamed) {
  // An index can be made again, and a job removes copies of tensors as it likes.
  const auto records_in = [](FrameNames names) {
    std::erase_if(names, [](const FrameName& name) {
      return std::get<FrameKind>(name) == FrameKind::Index || std::get<FrameKind>(name) == FrameKind::Tensor;
    });
    return names;
  };
  for (const auto& [path, frames] : files) {
    const std::string bytes = join_frames(frames);
    std::size_t begin = 0;
    for (std::size_t index = 0; index < frames.size(); begin += frames[index++].bytes.size()) {
      const FrameNames intact = intact_without(path, index, frames.size());
      for (std::size_t kept = 0; kept < frames[index].bytes.size(); ++kept) {
        SCOPED_TRACE(path + " cut at " + std::to_string(begin + kept));
        const Outcome outcome = read_with(path, bytes.substr(0, begin + kept));
        ASSERT_EQ(outcome.frames, intact);
        ASSERT_EQ(outcome.error.empty(), !intact.empty());
        if (intact.empty()) continue;
        ASSERT_EQ(outcome.names("cut_off"), is_packed() || kept > 0);
        ASSERT_TRUE(records_in(intact) == records_in(whole.frames) || !outcome.seems_whole());
      }
    }
    read_with(path, bytes);
  }
}

TEST_P(Damage, AFlippedBitInAnyByteCostsOneFrameAndIsNamed) {
  std::mt19937 random(1);
  for (const auto& [path, frames] : files) {
    const std::string bytes = join_frames(frames);
    std::size_t at = 0;
    for (std::size_t index = 0; index < frames.size(); ++index) {
      const FrameNames intact = intact_without(path, index, index + 1);
      for (const std::size_t end = at + frames[index].bytes.size(); at < end; ++at) {
        SCOPED_TRACE(path + " flipped at " + std::to_string(at));
        std::string damaged = bytes;
        damaged[at] ^= static_cast<char>(1U << (random() % 8));
        const Outcome outcome = read_with(path, damaged);
        ASSERT_EQ(outcome.error, "");
        ASSERT_EQ(outcome.frames, intact);
        ASSERT_TRUE(outcome.names("damaged_frame"));
      }
    }
    read_with(path, bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(, Damage, testing::Bool(),
                         [](const auto& each) { return each.param ? "Packed" : "Folder"; });

}  // namespace
}  // namespace stepscope
