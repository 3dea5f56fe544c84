#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <thread>

#include "capture/publish/run_paths.h"
#include "model/format/socket_parts.h"
#include "model/remote/keys.h"
#include "model/remote/remote_address.h"
#include "model/remote/tcp_gateway.h"
#include "model/remote/tunnel.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

using namespace std::chrono_literals;
using testing::IsSubstring;

class Served {
 public:
  explicit Served(const std::string& capture, const std::string& address = "tcp://127.0.0.1:0")
      : gateway_(address), thread_([this, capture](const std::stop_token& stop) {
          while (!stop.stop_requested()) gateway_.serve(capture, 10ms);
        }) {}

  const std::string& address() const { return gateway_.public_address(); }

 private:
  TcpGateway gateway_;
  std::jthread thread_;
};

class Remote : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"XDG_CONFIG_HOME", "XDG_STATE_HOME"}) ::setenv(name, space.folder().c_str(), 1);
    create_own_keys();
  }

  Workspace space;
};

TEST_F(Remote, AViewerGetsEveryFrameOnceThoughTheGatewayComesAndGoes) {
  std::optional<AdvertisedAddress> note(std::in_place, space.capture(), space.address());
  FakeTrainer trainer(small_options(space.capture(), space.address()));
  trainer.run_steps(10);
  std::optional<Served> served(std::in_place, space.capture());
  const std::string address = served->address();
  Follower follower(address);
  for (int cut = 0; cut < 3; ++cut) {
    ASSERT_TRUE(follower.wait_for_frames(frame_count(trainer.published())));
    trainer.run_steps(40);
    served.reset();
    trainer.run_steps(10);
    served.emplace(space.capture(), address);
  }
  trainer.finish();
  note.reset();
  EXPECT_EQ(follower.result().only_stream(), trainer.published());
  EXPECT_TRUE(follower.result().repairs.empty());
}

TEST_F(Remote, StreamsWithNoSocketHereAreFollowedThroughTheFolder) {
  FakeTrainer ended(small_options(space.capture()), 1);
  ended.run_steps(30);
  ended.finish();
  FakeTrainer on_another_node(small_options(space.capture()), 2);
  on_another_node.run_steps(5);
  ASSERT_TRUE(on_another_node.wait_for_disk());

  const Served served(space.capture());
  Follower follower(served.address());
  for (int round = 0; round < 3; ++round) {
    ASSERT_TRUE(
        follower.wait_for_frames(frame_count(ended.published()) + frame_count(on_another_node.published())));
    on_another_node.run_steps(25);
  }
  on_another_node.finish();
  for (const Recording& seen : {follower.result(), read_recording(served.address())}) {
    EXPECT_TRUE(seen.has_stream(ended.published()) && seen.has_stream(on_another_node.published()));
    EXPECT_TRUE(seen.repairs.empty());
  }
}

TEST_F(Remote, AnUnlistedClientGetsNothingAndCommandsNothing) {
  const AdvertisedAddress note(space.capture(), space.address());
  Publisher publisher(small_options(space.capture(), space.address()));
  publisher.publish(Summary{.until_ns = 1});
  const Served served(space.capture());
  const StreamId stream = read_recording(served.address()).streams.begin()->first;

  zmq::context_t context;
  const auto client = [&](const std::optional<KeyPair>& keys) {
    zmq::socket_t socket(context, zmq::socket_type::dealer);
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::sndhwm, 0);
    if (keys) {
      socket.set(zmq::sockopt::curve_serverkey, own_keys().public_key);
      socket.set(zmq::sockopt::curve_publickey, keys->public_key);
      socket.set(zmq::sockopt::curve_secretkey, keys->secret_key);
    }
    socket.connect(TcpAddress::parse(served.address()).endpoint());
    return socket;
  };
  KeyPair unlisted{std::string(41, '\0'), std::string(41, '\0')};
  zmq_curve_keypair(unlisted.public_key.data(), unlisted.secret_key.data());
  std::vector<zmq::socket_t> strangers;
  strangers.push_back(client(std::nullopt));
  strangers.push_back(client(unlisted));
  strangers.push_back(client(KeyPair{own_keys().public_key, unlisted.secret_key}));
  zmq::socket_t listed = client(own_keys());

  const auto ask = [&](zmq::socket_t& socket, std::uint64_t copy) {
    const Request request{1, kCreditWindowBytes, Subscribe{}, {FetchTiles{CopyId{copy}, 0, 1}}};
    send_part(socket, encode_message(request, stream).bytes);
  };
  std::vector<Command> commands;
  ASSERT_TRUE(eventually([&] {
    for (zmq::socket_t& stranger : strangers) ask(stranger, 666);
    ask(listed, 1);
    for (const Command& command : publisher.take_commands()) commands.push_back(command);
    return commands.size() >= 50;
  }));
  EXPECT_EQ(commands, std::vector<Command>(commands.size(), FetchTiles{CopyId{1}, 0, 1}));
  EXPECT_TRUE(eventually([&] { return receive_body(listed).has_value(); }));
  for (zmq::socket_t& stranger : strangers) EXPECT_FALSE(receive_body(stranger));
}

TEST(RemoteAddress, HasItsPartsAndCannotCarryAnOptionOrACommand) {
  const SshAddress ssh = SshAddress::parse("ssh://me@[::1]:2222/~/a b");
  EXPECT_EQ(std::tuple(ssh.destination, ssh.port, ssh.capture), std::tuple("me@::1", 2222, "~/a b"));
  EXPECT_EQ(SshAddress::parse("ssh://node/").capture, "");
  EXPECT_EQ(SshAddress::parse("ssh://node/data/a").capture, "/data/a");
  for (const std::string bad :
       {"", "-oFoo=bar", "-me@node", "a b", "a;b", "$(a)", "node:x", "node:65536", "@node", "*"})
    EXPECT_PRED_FORMAT2(IsSubstring, "is not an address",
                        error_of([&] { SshAddress::parse("ssh://" + bad); }));

  EXPECT_EQ(TcpAddress::parse("tcp://[::1]:5/" + std::string(64, '1')).server_key, std::string(32, '\x11'));
  EXPECT_EQ(TcpAddress::parse("tcp://[::1]:5").endpoint(), "tcp://[::1]:5");
  EXPECT_PRED_FORMAT2(IsSubstring, "tcp://HOST:PORT", error_of([] { TcpAddress::parse("tcp://node"); }));
  EXPECT_PRED_FORMAT2(IsSubstring, "is not a key", error_of([] { TcpAddress::parse("tcp://node:5/ab"); }));
}

TEST(Tunnel, GivesTheSameMessagesHoweverTheBytesAreDivided) {
  std::mt19937 random(1);
  std::vector<std::string> sent;
  std::string bytes = "Last login: never\n\x1b[0m" + tunnel_greeting("/a\nb");
  for (int i = 0; i < 200; ++i)
    bytes += tunnel_bytes("id", sent.emplace_back(random() % 300, static_cast<char>(i)));

  TunnelReader reader;
  std::optional<std::string> path;
  std::vector<std::string> received;
  for (std::size_t at = 0, size = 0; at < bytes.size(); at += size) {
    reader.push(bytes.substr(at, size = 1 + (random() % 40)));
    if (!path) path = reader.take_greeting();
    while (const auto message = path ? reader.next() : std::nullopt) received.push_back(message->body);
  }
  EXPECT_EQ(path, "/a\nb");
  EXPECT_EQ(received, sent);
  reader.push("not a message");
  EXPECT_PRED_FORMAT2(IsSubstring, "login scripts", error_of([&] { reader.next(); }));
}

}  // namespace
}  // namespace stepscope
