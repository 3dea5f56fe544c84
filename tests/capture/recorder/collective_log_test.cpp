#include "capture/recorder/collective_log.h"

#include <gtest/gtest.h>

#include "capture/recorder/definition_table.h"

namespace stepscope {
namespace {

class CollectiveLogTest : public testing::Test {
 protected:
  std::uint64_t begin(std::int64_t time_ns, CollectiveKind kind = CollectiveKind::AllReduce,
                      bool on_host = true) {
    return log.begin({.begin_ns = time_ns, .group = group, .peer = 1, .kind = kind}, on_host);
  }

  const ss_torch torch{};
  DefinitionTable definitions{torch, {}};
  std::atomic<std::uint64_t> dropped{0};
  CollectiveLog log{definitions, dropped};
  GroupId group = log.define_group({.name = "0", .backend = "gloo"}, 10);
};

TEST_F(CollectiveLogTest, BusyTimeCountsOverlapsOnceAndLeavesOutMessagesAndDevices) {
  log.end(begin(0, CollectiveKind::AllReduce, false), CollectiveState::Issued, 5);
  begin(5, CollectiveKind::Receive);
  EXPECT_EQ(log.take_busy_ns(10), std::nullopt);
  const std::uint64_t first = begin(100);
  const std::uint64_t second = begin(120);
  log.end(first, CollectiveState::Completed, 130);
  EXPECT_EQ(log.take_busy_ns(150), 50);
  log.end(second, CollectiveState::Completed, 170);
  EXPECT_EQ(log.take_busy_ns(300), 20);
}

TEST_F(CollectiveLogTest, OneThatHangsIsSentOnceWhileOpenAndAgainAtItsEnd) {
  const std::uint64_t number = begin(0);
  EXPECT_TRUE(log.take(CollectiveLog::kOpenAfterNs - 1, false).empty());
  EXPECT_EQ(log.take(CollectiveLog::kOpenAfterNs, false).at(0).state, CollectiveState::Open);
  EXPECT_TRUE(log.take(2 * CollectiveLog::kOpenAfterNs, false).empty());
  log.end(number, CollectiveState::Failed, 3 * CollectiveLog::kOpenAfterNs);
  log.end(number, CollectiveState::Issued, 4 * CollectiveLog::kOpenAfterNs);
  const std::vector<Collective> ended = log.take(5 * CollectiveLog::kOpenAfterNs, true);
  ASSERT_EQ(ended.size(), 1);
  EXPECT_EQ(ended[0].state, CollectiveState::Failed);
  EXPECT_EQ(ended[0].sequence, 11);
}

TEST_F(CollectiveLogTest, ThoseThatAreDroppedOrPausedStillCountInTheSequence) {
  for (std::size_t i = 0; i < CollectiveLog::kMostOpen + 3; ++i) begin(0);
  log.skip({.group = group, .kind = CollectiveKind::Barrier});
  EXPECT_EQ(dropped, 3);
  EXPECT_EQ(log.last_sequence(), 10 + CollectiveLog::kMostOpen + 4);
}

TEST_F(CollectiveLogTest, AGroupOfANewJobHasANameOfItsOwn) {
  log.forget_groups();
  EXPECT_EQ(log.find_group("0", "gloo"), GroupId::None);
  log.define_group({.name = "0", .backend = "gloo"}, 0);
  EXPECT_EQ(definitions.take_new().groups.back().name, "0#2");
}

}  // namespace
}  // namespace stepscope
