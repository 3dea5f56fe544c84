#include "model/format/tensor_codec.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "model/format/messages.h"
#include "model/format/pack_repair.h"
#include "model/format/tensor_limits.h"

namespace stepscope {
namespace {

TensorBatch sample_batch() {
  const CopyHead copied{.id = CopyId{7},
                        .time_ns = 1234,
                        .tensor = {ParameterId{3}, BindingRole::OptimizerState, OptimizerId{2}, StringId{9}},
                        .reason = CopyReason::Snapshot,
                        .point = ReadPoint::SkippedStep,
                        .loss_scale = 1024,
                        .type = ElementType::BF16,
                        .sizes = {3, 1, 5},
                        .statistics = {15, 1, 2, 6.5, true, 4, 1.5, -1, 2},
                        .histogram = {-3, 0.25, {1, 0, 7}},
                        .overview = {2, 4, 2, 2, {{-1, 2, 1, 0}, {0, 0, 0, 2}, {0.5, 1}, {1, 1}}},
                        .first_non_finite = 0,
                        .largest_magnitude = 14};
  const CopyHead refused{.id = CopyId{8},
                         .outcome = CopyOutcome::Refused,
                         .refusal = "over the cap",
                         .sizes = {1 << 20, 1 << 20}};
  return {{copied, refused}, {{CopyId{7}, 0, std::string("\0\1\xff\0", 4)}}, {CopyId{5}}};
}

std::string encoded(const TensorBatch& batch) {
  std::string buffer;
  return std::string(encode_payload(batch, buffer));
}

TEST(TensorCodec, KeepsEveryField) {
  EXPECT_TRUE(decode_tensors(encoded(sample_batch())) == sample_batch());
  EXPECT_TRUE(decode_tensors(encoded({})) == TensorBatch{});
}

TEST(TensorCodec, RefusesHeadsAndTilesThatNoTensorCouldHave) {
  using Spoil = std::function<void(CopyHead&, CopyTile&)>;
  const std::vector<Spoil> spoils{
      [](CopyHead& head, CopyTile&) { head.id = CopyId::None; },
      [](CopyHead& head, CopyTile&) { head.time_ns = INT64_MIN; },
      [](CopyHead& head, CopyTile&) { head.sizes = {-3, -5}; },
      [](CopyHead& head, CopyTile&) { head.sizes = {INT64_MAX, INT64_MAX, 0}; },
      [](CopyHead& head, CopyTile&) { head.sizes.resize(1000, 1); },
      [](CopyHead& head, CopyTile&) {
        head = {.id = head.id, .sizes = {1LL << 40}, .statistics = {1ULL << 40}};
      },
      [](CopyHead& head, CopyTile&) { head.loss_scale = 0; },
      [](CopyHead& head, CopyTile&) { head.loss_scale = NAN; },
      [](CopyHead& head, CopyTile&) { head.statistics.count = 16; },
      [](CopyHead& head, CopyTile&) { head.statistics.nans = 14; },
      [](CopyHead& head, CopyTile&) { head.histogram.first_exponent = INT32_MAX; },
      [](CopyHead& head, CopyTile&) { head.largest_magnitude = 15; },
      [](CopyHead& head, CopyTile&) { head.overview.cells.pop_back(); },
      [](CopyHead& head, CopyTile&) { head.overview.rows_per_cell = 0; },
      [](CopyHead& head, CopyTile&) { head.overview.columns_per_cell = 1; },
      [](CopyHead&, CopyTile& tile) { tile.bytes.resize((kTileElements * 8) + 1); },
      [](CopyHead&, CopyTile& tile) { tile.index = UINT32_MAX; },
  };
  for (const Spoil& spoil : spoils) {
    TensorBatch batch = sample_batch();
    spoil(batch.heads.front(), batch.tiles.front());
    EXPECT_FALSE(decode_tensors(encoded(batch))) << &spoil - spoils.data();
  }
}

TEST(TensorCodec, LeavesOutAHeadFromALaterVersion) {
  TensorBatch batch = sample_batch();
  batch.heads.front().type = ElementType{4};
  EXPECT_TRUE(decode_tensors(encoded(batch)).value().heads == std::vector{batch.heads.back()});
}

TEST(TensorCodec, DamagedBytesGiveNothingOrSomethingConsistent) {
  const std::string intact = encoded(sample_batch());
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string bytes = intact.substr(0, round % 10 == 0 ? random() % intact.size() + 1 : intact.size());
    for (int i = 0; i <= round % 3; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    const auto batch = decode_tensors(bytes);
    refused += batch ? 0 : 1;
    ASSERT_TRUE(!batch || is_consistent(*batch));
  }
  EXPECT_GT(refused, 5000);
}

Request sent(const Request& request) { return decode_request(encode_message(request).view()).value(); }

TEST(Commands, TravelInARequestWithTheTensorsThatTheViewerHas) {
  Request request{
      .subscribe = Subscribe{},
      .commands = {FetchTensor{{ParameterId{1}, BindingRole::Gradient}},
                   FetchTensor{{ParameterId{2}, BindingRole::OptimizerState, OptimizerId{1}, StringId{4}}},
                   FetchTiles{CopyId{3}, 5, UINT32_MAX}, PauseRecording{}, ResumeRecording{7},
                   RecordInFull{9, 10}, SetDetailLevel{4, true}}};
  request.subscribe->cursor.tensors.insert(4, 9);
  EXPECT_TRUE(sent(request) == request);
}

TEST(Commands, ThatMakeNoSenseOrAreTooManyAreLeftOut) {
  const Request senseless{.commands = {FetchTensor{}, FetchTensor{{ParameterId{1}, BindingRole{9}}},
                                       FetchTensor{{ParameterId{1}, BindingRole::OptimizerState}},
                                       FetchTensor{{ParameterId{1}, BindingRole::Value, {}, StringId{4}}},
                                       FetchTiles{CopyId::None, 0, 1}, FetchTiles{CopyId{1}, 0, 0},
                                       PauseRecording{-1}, ResumeRecording{-1}, RecordInFull{0, 0},
                                       RecordInFull{0, 1001}, SetDetailLevel{-1}}};
  EXPECT_TRUE(sent(senseless).commands.empty());
  const Request flood{.commands = std::vector<Command>(1000, FetchTiles{CopyId{1}, 0, 1})};
  EXPECT_EQ(sent(flood).commands.size(), kMaxCommandsInRequest);
}

TEST(PackRepair, KeepsItsWordsAndRefusesAFrameWithout) {
  const Repair read = decode_repair(encode_repair({"bad_quote", 3, "mended 3", false}).view()).value();
  EXPECT_EQ(std::tie(read.kind, read.count, read.message, read.lost_data),
            std::tuple("bad_quote", 3U, "mended 3", false));
  EXPECT_FALSE(decode_repair(plain_frame({.kind = FrameKind::PackRepair}).view()));
}

}  // namespace
}  // namespace stepscope
