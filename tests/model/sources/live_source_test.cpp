#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "model/export/pack.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::IsSubstring;

// A forked process that runs `body` and then waits to be killed. Start it before any thread.
class Child {
 public:
  explicit Child(const std::function<void()>& body) : pid_(::fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::_exit(error_of(body).empty() ? ::pause() : 1);
  }
  ~Child() { kill(); }

  void signal(int number) const { ::kill(pid_, number); }
  void kill() {
    if (pid_ == 0) return;
    signal(SIGKILL);
    ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  }

 private:
  pid_t pid_;
};

class Live : public testing::Test {
 protected:
  PublisherOptions alone() const { return small_options(space.capture(), space.address()); }
  PublisherOptions as_rank() const { return small_options(space.capture(), process_address(space.folder())); }

  void train_for_ever() const {
    FakeTrainer trainer(alone());
    const AdvertisedAddress note(space.capture(), space.address());
    while (true) {
      trainer.run_steps(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  bool wait_for_file(const std::string& name) const {
    return eventually([&] { return fs::exists(space.path(name)); });
  }

  void expect_same_as_the_capture(const Recording& live) const {
    const Recording saved = read_recording(space.capture());
    EXPECT_TRUE(live.streams == saved.streams);
    EXPECT_EQ(live.repairs, saved.repairs);
  }

  Workspace space;
};

TEST_F(Live, EarlyAndLateViewersAllGetEverything) {
  FakeTrainer trainer(alone());
  Follower early(space.address());
  ASSERT_TRUE(early.wait_for_state(SourceState::Live));
  trainer.run_steps(80);
  ASSERT_TRUE(early.wait_for_frames(frame_count(trainer.published())));

  Follower late(space.address());
  Follower by_socket_path(space.path("run"));
  trainer.run_steps(20);
  for (Follower* viewer : {&early, &late, &by_socket_path})
    ASSERT_TRUE(viewer->wait_for_frames(frame_count(trainer.published())));
  trainer.finish();
  for (Follower* viewer : {&early, &late, &by_socket_path}) {
    EXPECT_TRUE(viewer->result().only_stream() == trainer.published());
    EXPECT_TRUE(viewer->result().repairs.empty());
  }
}

TEST_F(Live, AJoinedFolderIsFollowedUntilItsLastNodeEnds) {
  std::optional<AdvertisedAddress> far_note(std::in_place, space.capture(), "ipc:///on/another/machine",
                                            true);
  FakeTrainer far(small_options(space.capture()), 2);
  FakeTrainer near(alone());
  std::optional<AdvertisedAddress> near_note(std::in_place, space.capture(), space.address(), true);
  Follower viewer(space.capture());
  const auto has_all = [&] {
    return viewer.wait_for_frames(frame_count(near.published()) + frame_count(far.published()));
  };
  near.run_steps(3);
  far.run_steps(3);
  ASSERT_TRUE(has_all());
  near.finish();
  near_note.reset();
  far.run_steps(3);
  ASSERT_TRUE(has_all());
  EXPECT_FALSE(viewer.has_returned());
  far.finish();
  far_note.reset();
  expect_same_as_the_capture(viewer.result());
}

TEST_F(Live, FramesComeOverTheSocketEvenWithoutTheFolder) {
  FakeTrainer trainer({.capture_path = space.capture(), .address = space.address()});
  fs::remove_all(space.capture());
  trainer.run_steps(10);
  Follower viewer(space.address());
  ASSERT_TRUE(viewer.wait_for_frames(frame_count(trainer.published())));
  viewer.stop();
  EXPECT_TRUE(viewer.result().only_stream() == trainer.published());
}

TEST_F(Live, AViewerThatFellBehindFinishesFromTheFolder) {
  std::atomic<bool> may_go_on = false;
  FakeTrainer trainer(alone());
  Follower viewer(space.address(), [&] { eventually([&] { return may_go_on.load(); }); });
  trainer.run_steps(1);
  ASSERT_TRUE(viewer.wait_for_frames(1));
  trainer.run_steps(1200, 2);  // More frames than its credit covers.
  trainer.finish();
  may_go_on = true;
  EXPECT_TRUE(viewer.result().only_stream() == trainer.published());
  EXPECT_TRUE(viewer.result().repairs.empty());
}

TEST_F(Live, AViewerThatExpiredResumesWithoutGapOrRepeat) {
  PublisherOptions options = alone();
  options.viewer_expiry = std::chrono::milliseconds(20);  // Shorter than the time between its pings.
  FakeTrainer trainer(options);
  Follower viewer(space.address());
  for (int round = 0; round < 4; ++round) {
    trainer.run_steps(30);
    ASSERT_TRUE(viewer.wait_for_frames(frame_count(trainer.published())));
    std::this_thread::sleep_for(2 * options.viewer_expiry);
  }
  trainer.finish();
  EXPECT_TRUE(viewer.result().only_stream() == trainer.published());
}

TEST_F(Live, AKilledViewerDisturbsNoOneAndCanReturn) {
  Child doomed([&] {
    wait_for_file("run");
    read_recording(space.address(), {.follow = true, .on_frame = [&](const FrameView&) {
                                       write_bytes(space.path("watching"), "");
                                     }});
  });
  FakeTrainer trainer(alone());
  Follower other(space.address());
  trainer.run_steps(20);
  ASSERT_TRUE(wait_for_file("watching"));
  trainer.run_steps(20);
  doomed.kill();
  trainer.run_steps(20);

  Follower returned(space.address());
  ASSERT_TRUE(returned.wait_for_frames(frame_count(trainer.published())));
  ASSERT_TRUE(other.wait_for_frames(frame_count(trainer.published())));
  trainer.finish();
  EXPECT_TRUE(returned.result().only_stream() == trainer.published());
  EXPECT_TRUE(other.result().only_stream() == trainer.published());
  EXPECT_TRUE(trainer.warnings().empty());
}

TEST_F(Live, AStoppedTrainerIsStalledAndAKilledOneHasEnded) {
  Child trainer([&] { train_for_ever(); });
  ASSERT_TRUE(wait_for_file("capture/live-address"));
  Follower viewer(space.capture());
  ASSERT_TRUE(viewer.wait_for_frames(10));

  trainer.signal(SIGSTOP);
  ASSERT_TRUE(viewer.wait_for_state(SourceState::Stalled));
  Follower during_the_stop(space.capture());
  EXPECT_PRED_FORMAT2(IsSubstring, "does not answer", error_of([&] { read_recording(space.address()); }));
  ASSERT_TRUE(during_the_stop.wait_for_frames(10));
  EXPECT_FALSE(viewer.has_returned() || during_the_stop.has_returned());
  trainer.signal(SIGCONT);
  ASSERT_TRUE(viewer.wait_for_state(SourceState::Live));

  trainer.kill();
  EXPECT_FALSE(viewer.result().only_stream().summaries.back().ended);
  expect_same_as_the_capture(viewer.result());
  expect_same_as_the_capture(during_the_stop.result());
  // Its socket and its note are left behind.
  expect_same_as_the_capture(Follower(space.capture()).result());
  EXPECT_PRED_FORMAT2(IsSubstring, "no run is listening", error_of([&] { read_recording(space.address()); }));
}

TEST_F(Live, AForkedWorkerDoesNotKeepAKilledTrainerAlive) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(::pipe(lifeline.data()), 0);
  Child trainer([&] {
    FakeTrainer parent(alone());
    ::close(lifeline[1]);
    char ignored = 0;
    if (::fork() == 0) ::_exit(static_cast<int>(::read(lifeline[0], &ignored, 1)));
    parent.run_steps(3);
    ::pause();
  });
  ASSERT_TRUE(wait_for_file("run"));
  Follower viewer(space.address());
  ASSERT_TRUE(viewer.wait_for_frames(7));
  trainer.kill();
  expect_same_as_the_capture(viewer.result());
  for (const int end : lifeline) ::close(end);
}

TEST_F(Live, WithoutFollowReturnsTheRunSoFarWhileItGoesOn) {
  const Child trainer([&] { train_for_ever(); });
  ASSERT_TRUE(eventually([&] { return space.segments(".detail.").size() > 3; }));
  const auto slowly = [](const FrameView&) { std::this_thread::sleep_for(std::chrono::milliseconds(6)); };
  const Recording read = read_recording(space.address(), {.on_frame = slowly});
  EXPECT_GT(read.only_stream().details.size(), 3U);
  EXPECT_TRUE(read.repairs.empty());

  EXPECT_TRUE(pack_capture(space.address(), space.path("packed"), Overwrite::Refuse).empty());
  EXPECT_GE(frame_count(read_recording(space.path("packed")).only_stream()), frame_count(read.only_stream()));
}

TEST_F(Live, ADirectoryJoinsRanksThatAreEarlyLateOrWithoutASocket) {
  std::optional<RunDirectory> directory(std::in_place, space.address(), space.folder(), space.capture());
  const AdvertisedAddress note(space.capture(), space.address());
  Follower from_the_start(space.capture());
  ASSERT_TRUE(from_the_start.wait_for_state(SourceState::Live));

  FakeTrainer brief(as_rank(), 1);
  brief.run_steps(2);
  brief.finish();
  FakeTrainer steady(as_rank(), 2);
  steady.run_steps(30);
  Follower by_address(space.address());
  ASSERT_TRUE(by_address.wait_for_frames(frame_count(brief.published()) + frame_count(steady.published())));

  FakeTrainer late(as_rank(), 3);
  FakeTrainer socketless(small_options(space.capture()), 4);
  std::size_t frames = frame_count(brief.published());
  for (FakeTrainer* rank : {&steady, &late, &socketless}) {
    rank->run_steps(10);
    frames += frame_count(rank->published());
    ASSERT_TRUE(rank->wait_for_disk());
  }
  ASSERT_TRUE(from_the_start.wait_for_frames(frames) && by_address.wait_for_frames(frames));
  expect_same_as_the_capture(read_recording(space.address()));

  for (FakeTrainer* rank : {&steady, &late, &socketless}) rank->finish();
  ASSERT_TRUE(from_the_start.wait_for_frames(frames + 3));
  EXPECT_FALSE(from_the_start.has_returned()) << "another rank may yet start";
  directory.reset();
  EXPECT_EQ(from_the_start.result().streams.size(), 4U);
  expect_same_as_the_capture(from_the_start.result());
  expect_same_as_the_capture(by_address.result());
}

TEST_F(Live, RanksAreFollowedAfterTheirDirectoryHasGone) {
  std::optional<RunDirectory> directory(std::in_place, space.address(), space.folder(), space.capture());
  FakeTrainer rank(as_rank());
  rank.run_steps(1);
  Follower viewer(space.address());
  ASSERT_TRUE(viewer.wait_for_frames(3));
  directory.reset();
  for (int round = 0; round < 5; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    rank.run_steps(1);
  }
  rank.finish();
  EXPECT_TRUE(viewer.result().only_stream() == rank.published());
}

TEST_F(Live, AFolderWhoseAddressNowBelongsToAnotherRunIsReadFromItsFiles) {
  FakeTrainer ended(small_options(space.capture()), 1);
  ended.run_steps(2);
  ended.finish();
  const AdvertisedAddress stale(space.capture(), space.address());
  FakeTrainer other(small_options(create_capture_folder(space.path("other"), ""), space.address()), 2);
  other.run_steps(2);
  EXPECT_TRUE(Follower(space.capture()).result().only_stream() == ended.published());
}

TEST_F(Live, StoppingEndsTheFollowing) {
  FakeTrainer trainer(alone());
  Follower viewer(space.address());
  ASSERT_TRUE(viewer.wait_for_state(SourceState::Live));
  viewer.stop();
  EXPECT_TRUE(viewer.result().streams.empty());
}

TEST_F(Live, AddressesThatCannotWorkGetOneClearLine) {
  const auto error_for = [](const std::string& address) {
    return error_of([&] { read_recording(address, {.follow = true}); });
  };
  EXPECT_PRED_FORMAT2(IsSubstring, "no run is listening", error_for(space.address()));
  EXPECT_PRED_FORMAT2(IsSubstring, "write tcp://HOST:PORT", error_for("tcp://"));
  EXPECT_PRED_FORMAT2(IsSubstring, "write ssh://", error_for("ssh://"));
  EXPECT_PRED_FORMAT2(IsSubstring, "is not an address", error_for("ipc://"));
  EXPECT_PRED_FORMAT2(IsSubstring, "use a shorter one", error_for(space.address() + std::string(120, 'x')));
}

}  // namespace
}  // namespace stepscope
