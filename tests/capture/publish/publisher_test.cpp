#include "capture/publish/publisher.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <set>

#include "capture/publish/run_directory.h"
#include "capture/publish/run_paths.h"
#include "model/format/error.h"
#include "model/format/socket.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using testing::IsSubstring;
using Numbers = std::vector<std::uint64_t>;

bool is_private(const std::string& path) {
  return (fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) == fs::perms::none;
}

Numbers numbers(std::uint64_t begin, std::uint64_t end) {
  Numbers all(end - begin);
  std::iota(all.begin(), all.end(), begin);
  return all;
}

// Speaks the protocol by hand, to see what is on the wire.
class WireViewer {
 public:
  explicit WireViewer(const std::string& address) : socket_(context_, address) {}

  void send(const Request& request) { socket_.send(request); }

  // Collects frames until a status that passes the test.
  Status receive_until(const std::function<bool(const Status&)>& is_awaited) {
    std::optional<Status> status;
    EXPECT_TRUE(eventually([&] {
      while (const auto message = socket_.receive()) {
        const FrameView frame = parse_frame(*message).value();
        status = decode_status(frame);
        if (!status) headers.push_back(frame.header);
        if (status && is_awaited(*status)) return true;
      }
      return false;
    }));
    return status.value();
  }

  Status ask(const Request& request) {
    send(request);
    return receive_until([](const Status&) { return true; });
  }

  void catch_up(const Cursor& cursor) {
    send({1, kCreditWindowBytes, Subscribe{false, cursor}});
    receive_until(&Status::caught_up);
  }

  Numbers sequences(FrameKind kind) const {
    Numbers found;
    for (const FrameHeader& header : headers) {
      if (header.kind == kind) found.push_back(header.sequence);
    }
    return found;
  }

  std::vector<FrameHeader> headers;

 private:
  ViewerContext context_;
  ViewerSocket socket_;
};

void run_steps_to_disk(FakeTrainer& trainer, int steps) {
  trainer.run_steps(steps);
  ASSERT_TRUE(trainer.wait_for_disk());
}

class Publishing : public testing::Test {
 protected:
  PublisherOptions options() const { return small_options(space.capture(), space.address()); }

  Workspace space;
};

TEST_F(Publishing, SegmentsRollArePrivateAndEachHasItsDefinitions) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 100);
  EXPECT_GT(space.segments(".summary.").size(), 1U);
  EXPECT_GT(space.segments(".detail.").size(), 5U);
  EXPECT_TRUE(is_private(space.capture()) && is_private(space.path("run")));
  for (const std::string& path : space.segments("")) {
    EXPECT_TRUE(is_private(path));
    std::uint64_t definitions = 0;
    for (const Frame& frame : split_frames(read_bytes(path))) {
      EXPECT_EQ(frame.header.definition_frames, definitions) << path;
      definitions += frame.header.kind == FrameKind::Definitions ? 1 : 0;
    }
  }
  trainer.finish();
  EXPECT_FALSE(fs::exists(space.path("run")));
}

TEST_F(Publishing, ALateViewerGetsDefinitionsSummariesTheLiveEdgeThenOlderDetail) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 100);
  WireViewer viewer(space.address());
  viewer.catch_up({});

  EXPECT_TRUE(std::ranges::is_sorted(viewer.headers, {}, &FrameHeader::kind));
  EXPECT_EQ(viewer.sequences(FrameKind::Definitions), numbers(0, 25));
  EXPECT_EQ(viewer.sequences(FrameKind::Summary), numbers(0, 100));
  Numbers details = viewer.sequences(FrameKind::Detail);
  EXPECT_GT(details.at(0), 80U);
  std::ranges::sort(details);
  EXPECT_EQ(details, numbers(0, 100));
}

TEST_F(Publishing, AReturningViewerGetsOnlyWhatItsCursorLacks) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 100);
  Cursor cursor{23, 40};
  cursor.details.insert(0, 30);
  cursor.details.insert(33, 100);
  WireViewer viewer(space.address());
  viewer.catch_up(cursor);
  EXPECT_EQ(viewer.sequences(FrameKind::Definitions), numbers(23, 25));
  EXPECT_EQ(viewer.sequences(FrameKind::Summary), numbers(40, 100));
  EXPECT_EQ(viewer.sequences(FrameKind::Detail), numbers(30, 33));
}

TEST_F(Publishing, ASegmentThatWasRemovedIsSteppedOver) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 100);
  fs::remove(space.segments(".summary.").at(0));
  fs::remove(space.segments(".detail.").at(2));
  const Recording live = read_recording(space.address());
  EXPECT_TRUE(live.repairs.contains("missing_frame"));
  EXPECT_TRUE(live.streams == read_recording(space.capture()).streams);
}

TEST_F(Publishing, SendsNoMoreThanTheCreditAllows) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 20);
  WireViewer viewer(space.address());
  EXPECT_FALSE(viewer.ask({}).subscribed);
  EXPECT_TRUE(viewer.ask({1, 3 * kLeastChargeBytes, Subscribe{true}}).subscribed);
  ASSERT_TRUE(eventually([&] { return viewer.ask({1}).subscribed && viewer.headers.size() >= 3; }));
  viewer.ask({1});
  viewer.ask({1});
  EXPECT_EQ(viewer.headers.size(), 3U);
}

TEST_F(Publishing, AViewerThatNeverReadsHoldsUpNothing) {
  FakeTrainer trainer(options());
  WireViewer deaf(space.address());
  ASSERT_TRUE(deaf.ask({1, kCreditWindowBytes, Subscribe{true}}).subscribed);
  for (int round = 0; round < 30; ++round) {
    deaf.send({1, kCreditWindowBytes});  // Credit for frames that it has not read.
    trainer.run_steps(200, 1);
  }
  trainer.finish();
  EXPECT_EQ(trainer.published().details.size(), 6000U);
  StreamRecords saved = read_recording(space.capture()).only_stream();
  StreamRecords published = trainer.published();
  for (StreamRecords* records : {&saved, &published}) {  // So many definitions get restated.
    records->definitions.clear();
    for (Summary& summary : records->summaries) summary.definition_frames = 0;
  }
  EXPECT_TRUE(saved == published);
  EXPECT_TRUE(trainer.warnings().empty());
}

TEST_F(Publishing, AFullQueueDropsOnlyDetail) {
  PublisherOptions no_room = options();
  no_room.queue_bytes = 0;
  FakeTrainer trainer(no_room);
  trainer.run_steps(10);
  trainer.finish();
  EXPECT_TRUE(trainer.published().details.empty());
  const Recording read = read_recording(space.capture());
  EXPECT_TRUE(read.only_stream() == trainer.published());
  EXPECT_TRUE(read.repairs.empty());
}

TEST_F(Publishing, ImpossibleDetailIsDroppedWithOneWarning) {
  int warnings = 0;
  Publisher publisher({.capture_path = space.capture(), .warn = [&](const std::string&) {
                         ++warnings;
                         throw std::runtime_error("even this stays inside");
                       }});
  const Detail backwards{.spans = {{.begin_ns = 2, .end_ns = 1}}};
  EXPECT_FALSE(publisher.publish(backwards));
  EXPECT_FALSE(publisher.publish(backwards));
  EXPECT_EQ(warnings, 1);
}

TEST_F(Publishing, ARemovedFolderWarnsOnce) {
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 2);
  fs::remove_all(space.capture());
  trainer.run_steps(50);
  trainer.finish();
  ASSERT_EQ(trainer.warnings().size(), 1U);
  EXPECT_PRED_FORMAT2(IsSubstring, "removed", trainer.warnings()[0]);
  EXPECT_THROW(Publisher({.capture_path = space.capture()}), Error);
}

// A limit on file size fails a write half way, as a full disk does, and raises a signal that would be fatal.
TEST_F(Publishing, AFullDiskWarnsOnceAndRecordingResumesWhenThereIsRoom) {
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{5000, usual.rlim_max};
  FakeTrainer trainer({.capture_path = space.capture()});
  ::setrlimit(RLIMIT_FSIZE, &tight);
  trainer.run_steps(30);
  const bool has_warned = eventually([&] { return !trainer.warnings().empty(); });
  ::setrlimit(RLIMIT_FSIZE, &usual);
  ASSERT_TRUE(has_warned);
  trainer.run_steps(5);
  trainer.finish();

  EXPECT_EQ(trainer.warnings().size(), 1U);
  const Recording read = read_recording(space.capture());
  EXPECT_TRUE(read.repairs.size() == 1 && read.repairs.contains("missing_frame"));
  EXPECT_EQ(read.only_stream().definitions, trainer.published().definitions);
  EXPECT_TRUE(read.only_stream().summaries.back().ended);
  EXPECT_EQ(read.only_stream().details.back(), trainer.published().details.back());
}

TEST_F(Publishing, ItsThreadsTakeNoSignalsAndItsDescriptorsCloseOnExec) {
  const auto entries = [](const char* folder) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
    return names;
  };
  const auto threads_before = entries("/proc/self/task");
  const auto descriptors_before = entries("/proc/self/fd");
  FakeTrainer trainer(options());
  run_steps_to_disk(trainer, 1);
  read_recording(space.address());

  for (const std::string& name : entries("/proc/self/fd")) {
    if (!descriptors_before.contains(name)) {
      EXPECT_NE(::fcntl(std::stoi(name), F_GETFD) & FD_CLOEXEC, 0) << name;
    }
  }
  EXPECT_GT(entries("/proc/self/task").size(), threads_before.size());

  // If any other thread could take the signal, it would end this process.
  sigset_t terminate;
  sigemptyset(&terminate);
  sigaddset(&terminate, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &terminate, nullptr);
  ::kill(::getpid(), SIGTERM);
  run_steps_to_disk(trainer, 1);
  int taken = 0;
  sigwait(&terminate, &taken);
  pthread_sigmask(SIG_UNBLOCK, &terminate, nullptr);
  EXPECT_EQ(taken, SIGTERM);
}

TEST_F(Publishing, AShortageOfDescriptorsIsNeverFatal) {
  rlimit usual{};
  ::getrlimit(RLIMIT_NOFILE, &usual);
  int started = 0;
  for (rlim_t limit = 3; limit < 64; ++limit) {
    const rlimit tight{limit, usual.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &tight);
    started += error_of([&] { FakeTrainer(options()).run_steps(1); }).empty() ? 1 : 0;
    ::setrlimit(RLIMIT_NOFILE, &usual);
  }
  EXPECT_GT(started, 0);
}

TEST_F(Publishing, AnAddressThatCannotBeBoundIsOnlyAWarning) {
  write_bytes(space.path("run"), "the user's file");
  for (const std::string& address : {space.address(), std::string("tcp://")}) {
    FakeTrainer trainer(small_options(space.capture(), address), address.size());
    trainer.run_steps(2);
    trainer.finish();
    EXPECT_EQ(trainer.warnings().size(), 1U);
    EXPECT_TRUE(read_recording(space.capture()).has_stream(trainer.published()));
  }
  EXPECT_EQ(read_bytes(space.path("run")), "the user's file");
}

TEST_F(Publishing, ListenAddressesAreChecked) {
  const auto error_for = [](const std::string& address) {
    return error_of([&] { check_listen_address(address); });
  };
  EXPECT_EQ(error_for(space.address()), "");
  EXPECT_PRED_FORMAT2(IsSubstring, "use ipc://PATH", error_for("tcp://"));
  EXPECT_PRED_FORMAT2(IsSubstring, "is not an address", error_for("ipc://@"));
  EXPECT_PRED_FORMAT2(IsSubstring, "is not an address", error_for(space.path("run")));
  EXPECT_PRED_FORMAT2(IsSubstring, "No such file", error_for(space.address() + "/below"));
  EXPECT_PRED_FORMAT2(IsSubstring, "in the way", error_for("ipc://" + space.capture()));

  const RunDirectory directory(space.address(), space.folder(), space.capture());
  EXPECT_PRED_FORMAT2(IsSubstring, "in use", error_for(space.address()));
  EXPECT_THROW(RunDirectory(space.address(), space.folder(), space.capture()), Error);
  EXPECT_TRUE(WireViewer(space.address()).ask({}).is_directory);
}

TEST_F(Publishing, CaptureFoldersAreAlwaysNew) {
  EXPECT_PRED_FORMAT2(IsSubstring, "already exists",
                      error_of([&] { create_capture_folder(space.capture(), ""); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "cannot create",
                      error_of([&] { create_capture_folder(space.path("a/b"), ""); }));

  const fs::path previous = fs::current_path();
  fs::current_path(space.folder());
  const fs::path first = create_capture_folder("", "scripts/my train.py");
  const fs::path second = create_capture_folder("", "scripts/my train.py");
  fs::current_path(previous);
  EXPECT_NE(first, second);
  EXPECT_TRUE(fs::equivalent(first.parent_path(), space.folder()));
  EXPECT_TRUE(first.filename().string().starts_with("my_train-"));
  EXPECT_EQ(first.extension(), ".stepscope");
}

TEST_F(Publishing, TheAddressIsNotedOnlyWhileTheRunLasts) {
  {
    const AdvertisedAddress note(space.capture(), space.address());
    EXPECT_EQ(read_bytes(space.segments("").at(0)), space.address() + "\n");
  }
  EXPECT_TRUE(fs::is_empty(space.capture()));
}

}  // namespace
}  // namespace stepscope
