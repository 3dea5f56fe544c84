#include "model/remote/ssh_tunnel.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

#include "model/format/error.h"
#include "model/format/file_descriptor.h"
#include "model/format/hex.h"
#include "model/format/socket_parts.h"
#include "model/remote/tunnel.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::seconds kFirstRetry{1};
constexpr std::chrono::seconds kLatestRetry{60};  // Servers ban those who fail to log in often.
constexpr std::size_t kMostUnsentBytes = std::size_t{1} << 20;
constexpr std::size_t kKeptErrorBytes = 4096;

// One quoted word for sh, which every login shell passes on alike. No text of the user's is in it.
std::string remote_command(const std::string& capture) {
  return R"(sh -c 'p="${XDG_STATE_HOME:-$HOME/.local/state}/stepscope/program"; )"
         R"([ -x "$p" ] || p=$(command -v stepscope) || )"
         R"({ echo "stepscope is not on the PATH there; put it there, or use stepscope run there once" >&2; exit 127; }; )"
         R"(exec "$p" serve --stdio)" +
         (capture.empty() ? "" : " --capture-hex " + hex_of(capture)) + "'";
}

std::vector<std::string> ssh_command(const SshAddress& address) {
  std::vector<std::string> words{"ssh", "-T", "-x", "-a"};
  // A host's entry may hold a command or forwardings that are meant for a login.
  for (const char* option : {"ServerAliveInterval=5", "RemoteCommand=none", "ClearAllForwardings=yes"})
    words.insert(words.end(), {"-o", option});
  if (address.port != 0) words.insert(words.end(), {"-p", std::to_string(address.port)});
  words.insert(words.end(), {"--", address.destination, remote_command(address.capture)});
  return words;
}

// Returns our end.
FileDescriptor open_pair(FileDescriptor& theirs) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot start ssh: " + errno_text() + "; raise the limit on open files");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  theirs = FileDescriptor(ends[1]);
  return FileDescriptor(ends[0]);
}

}  // namespace

// One ssh process. It asks for passwords on the terminal, or through SSH_ASKPASS, as it always does.
class SshTunnel::Connection {
 public:
  explicit Connection(const SshAddress& address) {
    FileDescriptor their_data;
    FileDescriptor their_errors;
    data = open_pair(their_data);
    errors = open_pair(their_errors);
    std::vector<std::string> words = ssh_command(address);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, their_data.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, their_data.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, their_errors.get(), STDERR_FILENO);
    const int error = ::posix_spawnp(&pid_, "ssh", &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw Error("cannot start ssh: " + errno_text(error) + "; install OpenSSH's client");
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  ~Connection() {
    ::kill(pid_, SIGTERM);  // Lets it restore the terminal if it was asking for a password.
    ::kill(pid_, SIGCONT);
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  void read_errors() {
    std::array<char, kKeptErrorBytes> block{};
    ssize_t count = 0;
    while (errors && (count = ::read(errors.get(), block.data(), block.size())) > 0) {
      error_text_.append(block.data(), count);
      if (error_text_.size() > kKeptErrorBytes) error_text_.erase(0, error_text_.size() - kKeptErrorBytes);
    }
    if (count == 0) errors = {};
  }

  // ssh may close its output a moment before it passes on why.
  std::string last_error_line() {
    for (int round = 0; errors && round < 40; ++round) {
      poll_sockets({{nullptr, errors.get(), ZMQ_POLLIN, 0}}, kPollInterval);
      read_errors();
    }
    const std::string text = error_text_.substr(0, error_text_.find_last_not_of("\r\n. ") + 1);
    return text.substr(text.find_last_of("\r\n") + 1);
  }

  FileDescriptor data;
  FileDescriptor errors;

 private:
  pid_t pid_ = 0;
  std::string error_text_;
};

SshTunnel::SshTunnel(SshAddress address, zmq::context_t& context)
    : address_(std::move(address)), router_(make_router(context)) {
  router_.set(zmq::sockopt::linger, 0);
  router_.bind(kEndpoint);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::optional<std::string> SshTunnel::capture_path() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  return capture_path_;
}

void SshTunnel::run(const std::stop_token& stop) {
  for (std::chrono::seconds pause = kFirstRetry; !stop.stop_requested();
       pause = std::clamp(2 * pause, kFirstRetry, kLatestRetry)) {
    try {
      if (capture_path_) discard_requests_for(pause, stop);
      if (stop.stop_requested()) return;
      Connection ssh(address_);
      if (carry(ssh, stop)) pause = {};
      if (capture_path_ || stop.stop_requested()) continue;
      const std::string line = ssh.last_error_line();
      const std::string_view ours = "stepscope: ";
      if (line.starts_with(ours)) throw Error("on " + address_.destination + ", " + line.substr(ours.size()));
      const bool has_remedy = line.find(';') != std::string::npos;
      throw Error("cannot reach ssh://" + address_.authority + ": " + (line.empty() ? "ssh ended" : line) +
                  (has_remedy ? "" : "; check that `ssh " + address_.destination + "` works"));
    } catch (const std::exception& error) {
      if (capture_path_) continue;
      const std::scoped_lock lock(mutex_);
      failure_ = error.what();
      return;
    }
  }
}

bool SshTunnel::carry(Connection& ssh, const std::stop_token& stop) {
  TunnelReader reader;
  std::string unsent;
  bool is_greeted = false;
  while (!stop.stop_requested() && reader.read_from(ssh.data.get())) {
    ssh.read_errors();
    if (const auto path = is_greeted ? std::nullopt : reader.take_greeting()) {
      is_greeted = true;
      address_.capture = *path;
      const std::scoped_lock lock(mutex_);
      capture_path_ = path;
    }
    while (const auto message = is_greeted ? reader.next() : std::nullopt)
      send_routed(router_, message->viewer, message->body);

    const bool has_room = unsent.size() < kMostUnsentBytes;
    while (const auto request = has_room ? receive_routed(router_) : std::nullopt) {
      if (is_greeted) unsent += tunnel_bytes(request->viewer, request->body);
    }
    if (!unsent.empty())
      unsent.erase(0,
                   std::max<ssize_t>(0, ::send(ssh.data.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL)));

    const auto data_events = static_cast<short>(ZMQ_POLLIN | (unsent.empty() ? 0 : ZMQ_POLLOUT));
    poll_sockets({{nullptr, ssh.data.get(), data_events, 0},
                  {router_.handle(), 0, static_cast<short>(has_room ? ZMQ_POLLIN : 0), 0}},
                 kPollInterval);
  }
  return is_greeted;
}

// The next gateway knows none of the subscriptions, so each viewer will subscribe again with its cursor.
void SshTunnel::discard_requests_for(std::chrono::seconds time, const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  while (!stop.stop_requested() && std::chrono::steady_clock::now() < deadline) {
    if (!receive_routed(router_)) poll_sockets({{router_.handle(), 0, ZMQ_POLLIN, 0}}, kPollInterval);
  }
}

}  // namespace stepscope
