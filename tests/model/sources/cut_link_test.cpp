// A viewer that follows a job through a link that is cut, frozen and restored.
#include <gtest/gtest.h>
#include <poll.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <limits>
#include <list>
#include <random>
#include <thread>

#include "tests/model/format/recording.h"
#include "tests/model/sources/link.h"

namespace stepscope {
namespace {

constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

// Passes bytes between those who connect to one socket and the server at another.
class Link {
 public:
  Link(const std::string& path, std::string server_path)
      : listener_(unix_socket(path, SocketEnd::Listening)),
        server_path_(std::move(server_path)),
        thread_([this](const std::stop_token& stop) { run(stop); }) {}

  // Towards viewers. Once they are used up, even within a frame, every connection is closed.
  std::atomic<std::int64_t> allowed_bytes = kUnlimited;
  std::atomic<bool> is_frozen = false;  // Connections stay, and nothing passes.
  std::atomic<int> connections = 0;     // That have carried something from a viewer.

 private:
  struct Connection {
    FileDescriptor viewer;
    FileDescriptor server;
    bool is_counted = false;
  };

  void run(const std::stop_token& stop) {
    std::list<Connection> open;
    while (!stop.stop_requested()) {
      pollfd waiting{.fd = listener_.get(), .events = POLLIN};
      if (::poll(&waiting, 1, 1) > 0) {
        open.push_back({FileDescriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                        unix_socket(server_path_, SocketEnd::Connected)});
      }
      if (!is_frozen) std::erase_if(open, [this](Connection& each) { return !pass_on(each); });
    }
  }

  // False once the connection has ended.
  bool pass_on(Connection& connection) {
    for (const bool to_viewer : {false, true}) {
      std::array<char, 65'536> bytes{};
      const std::int64_t room = std::min<std::int64_t>(allowed_bytes, bytes.size());
      if (room <= 0) return false;
      const FileDescriptor& from = to_viewer ? connection.server : connection.viewer;
      const ssize_t count = ::recv(from.get(), bytes.data(), room, MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) continue;
      const FileDescriptor& to = to_viewer ? connection.viewer : connection.server;
      if (count <= 0 || !send_all(to, {bytes.data(), static_cast<std::size_t>(count)})) return false;
      if (to_viewer) allowed_bytes -= count;
      if (!to_viewer && !std::exchange(connection.is_counted, true)) ++connections;
    }
    return true;
  }

  FileDescriptor listener_;
  std::string server_path_;
  std::jthread thread_;
};

class CutLink : public testing::Test {
 protected:
  // Without the folder, so that whatever the viewer has came over the link.
  CutLink() { std::filesystem::remove_all(space.capture()); }

  bool has_caught_up() const { return viewer.wait_for_frames(frame_count(trainer.published())); }

  void expect_everything_once() {
    ASSERT_TRUE(has_caught_up());
    viewer.stop();
    EXPECT_TRUE(viewer.result().only_stream() == trainer.published());
  }

  Workspace space;
  FakeTrainer trainer{{.capture_path = space.capture(),
                       .address = space.address(),
                       .recent_bytes = std::size_t{64} << 20,
                       .viewer_expiry = std::chrono::milliseconds(500)}};
  Link link{space.path("link"), space.path("run")};
  Follower viewer{"ipc://" + space.path("link")};
};

TEST_F(CutLink, TheViewerResumesWithoutGapOrRepeatWhereverItWasCut) {
  constexpr int kCuts = 5;
  std::mt19937 random(1);
  for (int cut = 0; cut < kCuts; ++cut) {
    trainer.run_steps(5);
    ASSERT_TRUE(has_caught_up());
    link.allowed_bytes = 1 + static_cast<std::int64_t>(random() % 30'000);
    trainer.run_steps(40);
    ASSERT_TRUE(eventually([&] { return link.allowed_bytes <= 0; }));
    trainer.run_steps(40);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    link.allowed_bytes = kUnlimited;
  }
  expect_everything_once();
  EXPECT_GT(link.connections, 1);
}

TEST_F(CutLink, ALinkThatGoesSilentIsShownAsStalledAndThenCatchesUp) {
  trainer.run_steps(5);
  ASSERT_TRUE(has_caught_up());
  link.is_frozen = true;
  trainer.run_steps(1500, 2);  // More than its credit covers.
  ASSERT_TRUE(viewer.wait_for_state(SourceState::Stalled));
  link.is_frozen = false;
  ASSERT_TRUE(viewer.wait_for_state(SourceState::Live));
  trainer.run_steps(5);
  expect_everything_once();
}

}  // namespace
}  // namespace stepscope
