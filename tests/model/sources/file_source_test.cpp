#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "model/export/pack.h"
#include "model/format/error.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::IsSubstring;
using Repairs = std::map<std::string, std::uint64_t>;

auto is_kind(FrameKind kind) {
  return [kind](const Frame& frame) { return frame.header.kind == kind; };
}

Frame with_header(const Frame& frame, const std::function<void(FrameHeader&)>& change) {
  FrameHeader header = frame.header;
  change(header);
  return seal_frame(header, frame.bytes.substr(kHeaderBytes));
}

class CaptureFiles : public testing::Test {
 protected:
  StreamRecords record(int steps, std::size_t spans_per_step = 20) {
    FakeTrainer trainer(small_options(space.capture()), ++seed);
    trainer.run_steps(steps, spans_per_step);
    trainer.finish();
    return trainer.published();
  }

  std::vector<Frame> packed_frames() const {
    pack_capture(space.capture(), packed, Overwrite::Replace);
    return split_frames(read_bytes(packed));
  }

  Recording read_file_of(std::string_view bytes) const {
    fs::remove(packed);  // Truncating in place makes some file systems flush.
    write_bytes(packed, bytes);
    return read_recording(packed);
  }

  std::string error_for_file_of(std::string_view bytes) const {
    return error_of([&] { read_file_of(bytes); });
  }

  Workspace space;
  const std::string packed = space.path("packed.json");  // The name decides nothing.
  std::uint64_t seed = 0;
};

TEST_F(CaptureFiles, FolderAndPackedFileGiveWhatWasPublished) {
  const StreamRecords first = record(60);
  const StreamRecords second = record(3);
  write_bytes(space.capture() + "/notes.txt", "the user's own");
  EXPECT_TRUE(pack_capture(space.capture(), packed, Overwrite::Refuse).empty());
  for (const std::string& source : {space.capture(), packed}) {
    const Recording read = read_recording(source);
    EXPECT_EQ(read.streams.size(), 2U);
    EXPECT_TRUE(read.has_stream(first) && read.has_stream(second));
    EXPECT_EQ(read.repairs, Repairs{});
  }
}

TEST_F(CaptureFiles, FramesInAnyOrderAndRepeatedGiveTheSameRecords) {
  const StreamRecords published = record(20);
  std::vector<Frame> frames = packed_frames();
  const std::vector<Frame> repeats(frames.begin() + 1, frames.end() - 1);
  frames.insert(frames.begin() + 1, repeats.begin(), repeats.end());
  for (unsigned round = 0; round < 10; ++round) {
    std::shuffle(frames.begin() + 1, frames.end() - 1, std::mt19937(round));
    write_bytes(packed, join_frames(frames));
    std::uint64_t definitions = 0;
    const Recording read = read_recording(packed, {.on_frame = [&](const FrameView& frame) {
                                            EXPECT_LE(frame.header.definition_frames, definitions);
                                            definitions +=
                                                frame.header.kind == FrameKind::Definitions ? 1 : 0;
                                          }});
    EXPECT_TRUE(read.only_stream() == published);
    EXPECT_EQ(read.repairs, Repairs{});
  }
}

TEST_F(CaptureFiles, ACutAtAnyByteIsNoticedAndWhatCameBeforeItOpens) {
  record(1, 1);
  record(1, 1);
  const std::vector<Frame> frames = packed_frames();
  const std::string whole = join_frames(frames);
  for (std::size_t cut = 1; cut < whole.size(); ++cut) {
    const std::string bytes = whole.substr(0, cut);
    const std::size_t whole_frames = split_frames(bytes).size();
    if (whole_frames < 2) {
      ASSERT_PRED_FORMAT2(IsSubstring, "is cut off before its first record", error_for_file_of(bytes)) << cut;
      continue;
    }
    const Recording read = read_file_of(bytes);
    ASSERT_TRUE(read.repairs.contains("cut_off")) << cut;
    std::size_t delivered = 0;
    for (const auto& [stream, records] : read.streams) delivered += frame_count(records);
    ASSERT_EQ(delivered, whole_frames - 1) << cut;
  }
}

TEST_F(CaptureFiles, AStreamMissingFromAPackedFileIsNoticedEvenAfterPackingAgain) {
  record(2);
  record(2);
  std::vector<Frame> frames = packed_frames();
  const StreamId lost = frames[1].header.stream;
  std::erase_if(frames, [&](const Frame& frame) { return frame.header.stream == lost; });
  EXPECT_EQ(read_file_of(join_frames(frames)).repairs, (Repairs{{"damaged_frame", 1}}));

  EXPECT_EQ(pack_capture(packed, packed, Overwrite::Replace).size(), 1U);
  EXPECT_EQ(read_recording(packed).repairs, (Repairs{{"packed_incomplete", 1}}));
}

TEST_F(CaptureFiles, AFlippedBitCostsOneFrame) {
  const StreamRecords published = record(5);
  const std::string whole = join_frames(packed_frames());
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    bytes[kHeaderBytes + (random() % (bytes.size() - (2 * kHeaderBytes)))] ^=
        static_cast<char>(1 << (random() % 8));
    const Recording read = read_file_of(bytes);
    ASSERT_EQ(frame_count(read.only_stream()), frame_count(published) - 1);
    ASSERT_TRUE(read.repairs.contains("damaged_frame"));
  }
}

TEST_F(CaptureFiles, DamagedDefinitionsAreTakenFromAnotherSegment) {
  const StreamRecords published = record(10);
  const std::string path = space.segments(".summary.").at(0);
  std::string bytes = read_bytes(path);
  bytes[kHeaderBytes + 3] ^= 1;
  write_bytes(path, bytes);
  const Recording read = read_recording(space.capture());
  EXPECT_TRUE(read.only_stream() == published);
  EXPECT_EQ(read.repairs, (Repairs{{"damaged_frame", 1}}));
}

TEST_F(CaptureFiles, MissingDetailAtTheEndIsNoticed) {
  const StreamRecords published = record(30);
  fs::remove(space.segments(".detail.").back());
  const Recording read = read_recording(space.capture());
  EXPECT_EQ(read.only_stream().summaries, published.summaries);
  EXPECT_EQ(read.repairs,
            (Repairs{{"missing_frame", published.details.size() - read.only_stream().details.size()}}));
}

TEST_F(CaptureFiles, DetailNewerThanTheLastSummaryIsNotDamage) {
  const StreamRecords published = record(3);
  const std::string path = space.segments(".summary.").at(0);
  std::vector<Frame> frames = split_frames(read_bytes(path));
  frames.resize(frames.size() - 3);
  write_bytes(path, join_frames(frames));
  const Recording read = read_recording(space.capture());
  EXPECT_EQ(read.only_stream().details, published.details);
  EXPECT_EQ(read.repairs, Repairs{});
}

TEST_F(CaptureFiles, HalfAFrameIsACutOnlyOnceItsWriterHasGone) {
  FakeTrainer trainer(small_options(space.capture()));
  trainer.run_steps(1);
  ASSERT_TRUE(trainer.wait_for_disk());
  const std::string path = space.segments(".detail.").at(0);
  write_bytes(path, read_bytes(path) + read_bytes(path).substr(0, 70));
  EXPECT_EQ(read_recording(space.capture()).repairs, Repairs{});
  trainer.finish();
  EXPECT_EQ(read_recording(space.capture()).repairs, (Repairs{{"cut_off", 1}}));
}

TEST_F(CaptureFiles, UnknownKindsAreSkippedAndKeptByPacking) {
  const StreamRecords published = record(2);
  std::vector<Frame> frames = packed_frames();
  const Frame later = plain_frame({.kind = FrameKind{9}, .stream = frames[1].header.stream}, "GPU kernels");
  frames.insert(frames.begin() + 2, {later, plain_frame({.kind = FrameKind{0x1ff}}, "an index")});
  const Recording read = read_file_of(join_frames(frames));
  EXPECT_TRUE(read.only_stream() == published);
  EXPECT_EQ(read.repairs, Repairs{});
  pack_capture(packed, packed, Overwrite::Replace);
  EXPECT_NE(read_bytes(packed).find(later.bytes), std::string::npos);
}

TEST_F(CaptureFiles, ANewerFormatIsNamed) {
  record(2);
  std::vector<Frame> frames = packed_frames();
  const auto make_newer = [](Frame& frame) {
    frame = with_header(frame, [](FrameHeader& header) { header.version = kFormatVersion + 1; });
  };
  make_newer(*std::ranges::find_if(frames, is_kind(FrameKind::Detail)));
  EXPECT_TRUE(read_file_of(join_frames(frames)).repairs.contains("newer_format"));
  std::ranges::for_each(frames, make_newer);
  EXPECT_PRED_FORMAT2(IsSubstring, "newer format", error_for_file_of(join_frames(frames)));
}

TEST_F(CaptureFiles, AnIntactFrameWithNonsenseInsideIsReported) {
  const StreamRecords published = record(2);
  std::vector<Frame> frames = packed_frames();
  Frame& detail = *std::ranges::find_if(frames, is_kind(FrameKind::Detail));
  detail = plain_frame(detail.header, "not columns at all");
  const Recording read = read_file_of(join_frames(frames));
  EXPECT_EQ(frame_count(read.only_stream()), frame_count(published) - 1);
  EXPECT_EQ(read.repairs, (Repairs{{"damaged_frame", 1}}));
}

TEST_F(CaptureFiles, WhatIsNotACaptureGetsOneClearLine) {
  const auto error_for = [](const std::string& source) { return error_of([&] { read_recording(source); }); };
  EXPECT_PRED_FORMAT2(IsSubstring, "does not exist", error_for(space.path("absent")));
  EXPECT_PRED_FORMAT2(IsSubstring, "holds no recording", error_for(space.capture()));
  EXPECT_PRED_FORMAT2(IsSubstring, "is empty", error_for_file_of(""));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a Stepscope capture", error_for_file_of("import torch\n"));
  EXPECT_PRED_FORMAT2(IsSubstring, "not a Stepscope capture",
                      error_for_file_of("\x89PNG" + std::string(3'000'000, '\x89')));
  EXPECT_PRED_FORMAT2(IsSubstring, "Chrome JSON trace", error_for_file_of("\n{\"traceEvents\": []}"));
  EXPECT_PRED_FORMAT2(IsSubstring, "Chrome JSON trace", error_for(space.folder()));
  EXPECT_PRED_FORMAT2(IsSubstring, "gzip", error_for_file_of("\x1f\x8b\x08"));
  write_bytes(space.capture() + "/train.py", "");
  EXPECT_PRED_FORMAT2(IsSubstring, "not a Stepscope capture", error_for(space.capture()));
  ::mkfifo(space.path("pipe").c_str(), 0600);
  EXPECT_PRED_FORMAT2(IsSubstring, "pipe or a device", error_for(space.path("pipe")));
}

TEST_F(CaptureFiles, AnUnreadableSegmentDoesNotHideTheOthers) {
  const StreamRecords published = record(30);
  const std::string path = space.segments(".detail.").at(0);
  fs::remove(path);
  fs::create_directory(path);  // Unlike a change of mode, this stops root too.
  const Recording read = read_recording(space.capture());
  EXPECT_EQ(read.only_stream().summaries, published.summaries);
  EXPECT_FALSE(read.only_stream().details.empty());
  EXPECT_TRUE(read.repairs.contains("unreadable_file"));
}

TEST_F(CaptureFiles, ProgressRisesToTheTotalAndStoppingReturnsEarly) {
  const StreamRecords published = record(20, 500);
  packed_frames();
  for (const std::string& source : {space.capture(), packed}) {
    std::vector<std::uint64_t> done;
    SourceProgress last;
    read_recording(
        source, {.on_progress = [&](const SourceProgress& now) { done.push_back((last = now).bytes_done); }});
    EXPECT_GT(done.size(), 3U);
    EXPECT_TRUE(std::ranges::is_sorted(done));
    EXPECT_EQ(last.bytes_done, last.bytes_total);
    EXPECT_TRUE(fs::equivalent(last.capture_path, source));

    std::stop_source stop;
    const ReadOptions stopping{.stop = stop.get_token(),
                               .on_progress = [&](const SourceProgress&) { stop.request_stop(); }};
    const Recording partial = read_recording(source, stopping);
    EXPECT_LT(frame_count(partial.only_stream()), frame_count(published));
    EXPECT_EQ(partial.repairs, Repairs{});
    pack_capture(source, space.path("stopped"), Overwrite::Refuse, stopping);
    EXPECT_FALSE(fs::exists(space.path("stopped")));
  }
}

// The file was written by format version 1 and is never regenerated. Each field has a value of its own.
TEST(SavedCapture, OfVersion1StillReadsTheSame) {
  const StreamRecords expected{
      {{ProcessInfo{"host", "command", "2.13", 1, 2, 3, 4, DetailMode::All, ProcessRole::Trainer},
        {{StringId{1}, "text"}},
        {{SpecId{1}, "f32", "cpu", "strided", true, {2, 3}, {3, 1}}},
        {{ThreadId{1}, 2, "main"}},
        {{ModuleId{2}, ModuleId{1}, "model", "path", "Linear", true}},
        {{ParameterId{1}, false, {{ModuleId{2}, "weight"}}, SpecId{3}, true, false}},
        {{OptimizerId{1}, "Adam", "name", {{ParameterId{2}}}}}}},
      {{9,
        true,
        1,
        1,
        {{1, MarkKind::OptimizerEnd, 2}},
        {{2,
          ReadPoint::BackwardEnd,
          8,
          {{ParameterId{1}, GradientState::Frozen, {9, 1, 2, 3.5, true, 4, 5.5, -6, 7}}}}},
        {{3, ScalarKind::Logged, StringId{2}, 0.5}},
        {{4, OptimizerId{1}, 2, StringId{3}, "0.1"}},
        {{5, ParameterId{1}, BindingRole::OptimizerState, OptimizerId{3}, StringId{4}, SpecId{6}, TensorId{7},
          StorageId{8}}},
        {{6, 7, 8, 9}}}},
      {{{{SpanId{20},
          300,
          400,
          50,
          ThreadId{6},
          7,
          SpanKind::Range,
          4,
          StringId{8},
          StringId{9},
          StringId{10},
          ModuleId{11},
          ParameterId{12},
          {SpanId{13}, ThreadId{14}, 15},
          2,
          1}},
        {{TensorId{9}, StorageId{8}, 7, SpecId{6}, 5, 2}, {}, {TensorId{3}, StorageId{20}}},
        {{1000, AllocationId{5}, 4096, SpanId{20}, AllocationKind::Freed}}}}};
  const Recording read = read_recording(VERSION_1_CAPTURE);
  EXPECT_TRUE(read.only_stream() == expected);
  EXPECT_EQ(read.repairs, Repairs{});
}

TEST(OutputFile, AppearsWholeOrNotAtAll) {
  const Workspace space;
  const std::string path = space.capture() + "/out";
  OutputFile(path, Overwrite::Refuse).write("abandoned");
  EXPECT_TRUE(fs::is_empty(space.capture()));

  OutputFile file(path, Overwrite::Refuse);
  file.write("whole");
  EXPECT_FALSE(fs::exists(path));
  file.commit();
  EXPECT_EQ(read_bytes(path), "whole");
  EXPECT_EQ(space.segments("").size(), 1U);
}

TEST(OutputFile, ReplacesOnlyAPlainFileAndOnlyWhenAsked) {
  const Workspace space;
  const std::string path = space.path("out");
  OutputFile raced(path, Overwrite::Refuse);
  write_bytes(path, "precious");
  EXPECT_PRED_FORMAT2(IsSubstring, "already exists", error_of([&] { raced.commit(); }));
  EXPECT_THROW(OutputFile(path, Overwrite::Refuse), Error);
  EXPECT_EQ(read_bytes(path), "precious");

  OutputFile(path, Overwrite::Replace).commit();
  EXPECT_EQ(read_bytes(path), "");
  EXPECT_THROW(OutputFile(space.capture(), Overwrite::Replace), Error);
  EXPECT_THROW(OutputFile(space.path("absent/out"), Overwrite::Replace), Error);
}

}  // namespace
}  // namespace stepscope
