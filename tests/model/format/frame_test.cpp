#include "model/format/frame.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "model/format/capture_layout.h"
#include "model/format/frame_scanner.h"
#include "model/format/sequence_set.h"

namespace stepscope {
namespace {

using Texts = std::vector<std::string>;

struct Scan {
  Texts frames;
  ScanDamage damage;
};

Scan scan(std::string_view bytes, std::size_t piece_bytes = 4096) {
  FrameScanner scanner;
  Scan result;
  const auto drain = [&] {
    while (const auto frame = scanner.next()) result.frames.emplace_back(frame->bytes);
  };
  for (std::size_t at = 0; at < bytes.size(); at += piece_bytes) {
    scanner.push(bytes.substr(at, piece_bytes));
    drain();
  }
  scanner.close();
  drain();
  result.damage = scanner.damage();
  return result;
}

class Scanner : public testing::Test {
 protected:
  const Texts frames = {plain_frame({.kind = FrameKind::Definitions}, "with a marker \x89SSF inside").bytes,
                        Compressor().frame({.kind = FrameKind::Summary}, std::string(999, 'a')).bytes,
                        plain_frame({.kind = FrameKind{77}}).bytes};
  const std::string whole = frames[0] + frames[1] + frames[2];
};

TEST_F(Scanner, TakesPiecesOfAnySize) {
  for (const std::size_t piece_bytes : {1, 2, 63, 64, 65, 4096}) {
    const Scan result = scan(whole, piece_bytes);
    EXPECT_EQ(result.frames, frames);
    EXPECT_FALSE(result.damage.cut_off);
    EXPECT_EQ(result.damage.regions, 0U);
  }
}

TEST_F(Scanner, KeepsEveryWholeFrameBeforeACutAtAnyByte) {
  for (std::size_t cut = 0; cut <= whole.size(); ++cut) {
    Texts expected;
    std::size_t used = 0;
    for (const std::string& frame : frames) {
      if (used + frame.size() > cut) break;
      used += expected.emplace_back(frame).size();
    }
    const Scan result = scan(whole.substr(0, cut));
    EXPECT_EQ(result.frames, expected) << cut;
    EXPECT_EQ(result.damage.cut_off, used != cut) << cut;
    EXPECT_EQ(result.damage.regions, 0U) << cut;
  }
}

TEST_F(Scanner, LosesOnlyTheFrameWithAFlippedBit) {
  std::size_t begin = 0;
  for (std::size_t index = 0; index < frames.size(); begin += frames[index++].size()) {
    Texts expected = frames;
    expected.erase(expected.begin() + index);
    for (std::size_t bit = 0; bit < frames[index].size() * 8; ++bit) {
      std::string bytes = whole;
      bytes[begin + (bit / 8)] ^= static_cast<char>(1 << (bit % 8));
      const Scan result = scan(bytes, 7);
      ASSERT_EQ(result.frames, expected) << index << " " << bit;
      ASSERT_EQ(result.damage.regions, 1U) << index << " " << bit;
    }
  }
}

TEST_F(Scanner, FindsTheFramesAfterOneThatLacksItsEnd) {
  const std::string long_frame = plain_frame({.kind = FrameKind::Detail}, std::string(500, 'x')).bytes;
  for (std::size_t kept = 1; kept < long_frame.size(); ++kept) {
    const Scan result = scan(long_frame.substr(0, kept) + whole);
    EXPECT_EQ(result.frames, frames) << kept;
    EXPECT_EQ(result.damage.regions, 1U) << kept;
    EXPECT_FALSE(result.damage.cut_off) << kept;
  }
}

TEST(Frame, HeaderLayoutIsTheDocumentedOne) {
  const FrameHeader header{.kind = FrameKind::Detail,
                           .stream = StreamId{0x1122},
                           .sequence = 5,
                           .begin_ns = 6,
                           .end_ns = 7,
                           .definition_frames = 8};
  const std::string bytes = plain_frame(header, "abc").bytes;
  const auto eight = [](std::string low) { return low.append(8 - low.size(), '\0'); };
  EXPECT_EQ(bytes.substr(0, 56), std::string("\x89SSF\3\0\1\0\3\0\0\0\3\0\0\0", 16) + eight("\x22\x11") +
                                     eight("\5") + eight("\6") + eight("\7") + eight("\10"));
  EXPECT_EQ(bytes.substr(56, 4), "\x50\x39\x2f\x89");  // The low half of XXH3("abc").
  EXPECT_EQ(bytes.substr(kHeaderBytes), "abc");
}

TEST(Frame, RefusesSizesThatLie) {
  EXPECT_FALSE(parse_header(seal_frame({.raw_bytes = kMaxPayloadBytes + 1}, "x").bytes));

  const Frame honest = Compressor().frame({}, std::string(999, 'a'));
  ASSERT_EQ(honest.header.codec, Codec::Zstd);
  Decompressor decompressor;
  EXPECT_EQ(decompressor.payload(honest.view()), std::string(999, 'a'));
  for (const std::uint32_t claimed : {0U, 998U, 1000U, 60'000'000U}) {
    for (const Codec codec : {Codec::None, Codec::Zstd}) {
      const Frame liar =
          seal_frame({.codec = codec, .raw_bytes = claimed}, honest.bytes.substr(kHeaderBytes));
      EXPECT_FALSE(decompressor.payload(liar.view())) << claimed;
    }
  }
}

TEST(SequenceSet, AgreesWithAPlainSet) {
  std::mt19937 random(1);
  SequenceSet ranges;
  std::set<std::uint64_t> plain;
  for (int round = 0; round < 150; ++round) {
    const std::uint64_t begin = random() % 200;
    const std::uint64_t end = begin + (random() % 4);
    ranges.insert(begin, end);
    for (std::uint64_t i = begin; i < end; ++i) plain.insert(i);

    ASSERT_EQ(ranges.size(), plain.size());
    for (std::uint64_t from = 0; from < 210; ++from) {
      std::uint64_t missing = from;
      while (plain.contains(missing)) ++missing;
      ASSERT_EQ(ranges.first_missing(from), missing);
    }
  }
  ranges.insert(0, 300);
  EXPECT_EQ(ranges.ranges().size(), 1U);
}

TEST(SegmentName, ReadsBackOnlyWhatItWrites) {
  const SegmentName name{StreamId{0xc0ffee}, FrameKind::Detail, 412};
  EXPECT_EQ(name.file_name(), "0000000000c0ffee.detail.0000000412.frames");
  EXPECT_TRUE(SegmentName::parse(name.file_name()) == name);
  for (const std::string& other :
       Texts{"", "notes.txt", name.file_name() + ".bak", "0000000000c0ffee.other.0000000412.frames"}) {
    EXPECT_FALSE(SegmentName::parse(other)) << other;
  }
}

}  // namespace
}  // namespace stepscope
