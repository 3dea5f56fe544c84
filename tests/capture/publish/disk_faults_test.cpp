// The real publisher on a disk that hangs, which tests/support/system_faults.cpp provides.
#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "model/format/tensor_copy.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

class HungDisk : public testing::Test {
 protected:
  void hang() const { write_bytes(space.capture() + ".hung", ""); }
  void recover() const { std::filesystem::remove(space.capture() + ".hung"); }

  PublisherOptions options() const { return {.capture_path = space.capture(), .address = space.address()}; }
  PublisherOptions impatient() const {
    PublisherOptions result = options();
    result.disk_patience = std::chrono::milliseconds(100);
    return result;
  }

  Workspace space;
};

TEST_F(HungDisk, ViewersGoOnAndNothingIsLostOnceItRecovers) {
  FakeTrainer trainer(options());
  Follower early(space.address());
  trainer.run_steps(5);
  ASSERT_TRUE(trainer.wait_for_disk());
  const std::size_t frames_on_disk = frame_count(trainer.published());

  hang();
  trainer.run_steps(50);
  Follower late(space.address());
  for (Follower* viewer : {&early, &late})
    EXPECT_TRUE(viewer->wait_for_frames(frame_count(trainer.published())));
  EXPECT_EQ(frame_count(read_recording(space.capture()).only_stream()), frames_on_disk);

  recover();
  trainer.finish();
  EXPECT_TRUE(read_recording(space.capture()).only_stream() == trainer.published());
  for (Follower* viewer : {&early, &late}) EXPECT_TRUE(viewer->result().only_stream() == trainer.published());
  EXPECT_TRUE(trainer.warnings().empty());
}

TEST_F(HungDisk, AViewerThatNeedsTheDiskHoldsUpNoOther) {
  FakeTrainer trainer(small_options(space.capture(), space.address()));
  Follower early(space.address());
  trainer.run_steps(100);
  ASSERT_TRUE(early.wait_for_frames(frame_count(trainer.published())));

  hang();
  trainer.run_steps(1);
  Follower late(space.address());
  ASSERT_TRUE(late.wait_for_frames(trainer.published().definitions.size()));
  for (int step = 0; step < 5; ++step) {
    trainer.run_steps(1);
    EXPECT_TRUE(early.wait_for_frames(frame_count(trainer.published())));
  }
  recover();
  EXPECT_TRUE(late.wait_for_frames(frame_count(trainer.published())));
  trainer.finish();
  EXPECT_TRUE(late.result().only_stream() == trainer.published());
}

TEST_F(HungDisk, AViewerThatCannotEvenListTheFolderGoesOn) {
  FakeTrainer trainer(options());
  hang();
  write_bytes(space.capture() + ".lost", "");
  Follower viewer(space.address());
  for (int round = 0; round < 3; ++round) {
    trainer.run_steps(5);
    EXPECT_TRUE(viewer.wait_for_frames(frame_count(trainer.published())));
  }
  std::filesystem::remove(space.capture() + ".lost");
  recover();
  trainer.finish();
  EXPECT_TRUE(viewer.result().only_stream() == trainer.published());
}

TEST_F(HungDisk, ClosingGivesUpWithOneWarningAndTheCaptureSaysThatItDidNotEnd) {
  FakeTrainer trainer(impatient());
  trainer.run_steps(5);
  ASSERT_TRUE(trainer.wait_for_disk());
  const StreamRecords on_disk = trainer.published();
  hang();
  trainer.run_steps(5);
  trainer.finish();

  ASSERT_EQ(trainer.warnings().size(), 1U);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "not responding", trainer.warnings()[0]);
  EXPECT_TRUE(read_recording(space.capture()).only_stream() == on_disk);
  recover();
}

TEST_F(HungDisk, TensorsDoNotWaitForItForEver) {
  std::vector<std::string> warnings;
  PublisherOptions noting = impatient();
  noting.warn = [&](const std::string& message) { warnings.push_back(message); };
  std::string noise(std::size_t{4} * 65'536, '\0');
  std::mt19937 random(1);
  for (char& byte : noise) byte = static_cast<char>(random());
  {
    Publisher publisher(noting);
    hang();
    for (std::uint32_t tile = 0; tile < 64; ++tile)
      publisher.publish({.tiles = {{CopyId{1}, tile, noise}}}, CopyReason::Fetched, false);
    EXPECT_EQ(warnings.size(), 1U);
  }
  EXPECT_EQ(warnings.size(), 1U);
  recover();
}

}  // namespace
}  // namespace stepscope
