#include "model/sources/live_run.h"

#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <list>
#include <memory>
#include <set>
#include <thread>
#include <tuple>

#include "model/format/error.h"
#include "model/remote/link.h"
#include "model/sources/capture_files.h"
#include "model/sources/command_queue.h"
#include "model/sources/peer.h"

namespace stepscope {
namespace {

using Clock = std::chrono::steady_clock;

// With some to spare for files.
bool has_descriptors_for(std::size_t peers) {
  constexpr std::size_t kEach = 3;
  constexpr std::size_t kSpare = 64;
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) != 0 || (peers * kEach) + kSpare <= limit.rlim_max;
}

constexpr std::size_t kFewPeers = 16;
constexpr std::chrono::milliseconds kPollInterval{30};
constexpr std::chrono::seconds kStartupGrace{1};  // The job may be just starting.
constexpr std::chrono::seconds kAnswerLimit{4};
constexpr std::chrono::seconds kFolderInterval{1};

// It lasts for as long as pages may be asked for, which can be longer than the reading.
struct Connection {
  ViewerContext context;
  std::optional<Link> link;
};

class LiveRun {
 public:
  LiveRun(const std::string& address, Reading& reading) : reading_(reading), addresses_{address} {
    if (reading.is_remote) link_.emplace(address, *context_, [&] { reading.check_in(); });
    peers_.emplace_back(context_, address, reading);
  }

  // The first answer from the run's address. Empty if it goes, or is silent until the deadline.
  std::optional<Status> await_greeting(Clock::time_point deadline) {
    Peer& root = peers_.front();
    while (true) {
      root.exchange();
      if (root.status() || root.is_gone() || Clock::now() > deadline) return root.status();
      if (root.is_stalled()) reading_.progress.state = SourceState::Stalled;
      wait();
    }
  }

  // Reading the folder last brings the processes that came and went unseen, and what the others had no time
  // to send.
  void read(const std::string& folder) {
    reading_.progress.capture_path = link_ ? link_->lasting_address() : folder;
    connect_to_listed_processes();  // Before any command is passed on, or it would find no process.
    while (true) {
      pass_on_commands();
      for (Peer& peer : peers_) peer.exchange(peers_.size());
      connect_to_listed_processes();
      retire_peers();
      if (peers_.empty()) break;
      update_progress();
      if (reading_.options.follow && !link_) read_unserved_streams();
      wait();
    }
    if (link_) return;  // The gateway has read the folder for us.
    read_capture_folder(folder, reading_, [&](StreamId stream) { return !fully_served_.contains(stream); });
  }

 private:
  void wait() {
    reading_.check_in();
    // A round costs system calls for every peer, and one of many always has a message.
    if (peers_.size() > kFewPeers) {
      std::this_thread::sleep_until(next_round_at_);
      next_round_at_ = Clock::now() + kPollInterval;
      return;
    }
    std::vector<ViewerSocket*> sockets;
    for (Peer& peer : peers_) sockets.push_back(&peer.socket());
    ViewerSocket::wait(sockets, kPollInterval);
  }

  void connect_to_listed_processes() {
    const std::optional<Status>& status = peers_.front().status();
    if (!status) return;
    for (const std::string& address : status->process_addresses) {
      if (addresses_.contains(address)) continue;
      if (!link_ && !has_descriptors_for(peers_.size() + 1)) return;  // The rest are read from the folder.
      addresses_.insert(address);
      peers_.emplace_back(context_, address, reading_);
    }
  }

  // Those for a process that has ended, or has no socket, go nowhere.
  void pass_on_commands() {
    const auto may_be_any_process = [](const Peer& peer) { return !peer.status() && !peer.is_stalled(); };
    if (!reading_.options.commands || std::ranges::any_of(peers_, may_be_any_process)) return;
    for (const auto& [stream, command] : reading_.options.commands->take()) {
      for (Peer& peer : peers_) {
        if (peer.is_process() && peer.status()->server == stream) peer.ask(command);
      }
    }
  }

  bool is_finished_with(const Peer& peer) const {
    if (peer.is_gone() || (peer.status() && peer.status()->ended)) return true;
    if (reading_.options.follow) return false;
    return peer.is_stalled() || peer.has_caught_up() || (peer.status() && peer.status()->is_directory);
  }

  void retire_peers() {
    std::erase_if(peers_, [&](const Peer& peer) {
      if (!is_finished_with(peer)) return false;
      if (!reading_.options.follow && peer.has_caught_up()) fully_served_.insert(peer.status()->server);
      if (peer.is_process()) retired_bytes_ += peer.status()->stream_bytes;
      folder_due_at_ = {};
      return true;
    });
  }

  void update_progress() {
    SourceProgress& progress = reading_.progress;
    progress.bytes_total = retired_bytes_;
    for (const Peer& peer : peers_)
      progress.bytes_total += peer.is_process() ? peer.status()->stream_bytes : 0;
    progress.bytes_total = std::max(progress.bytes_total, progress.bytes_done);
    if (!reading_.options.follow) return;
    progress.state =
        std::ranges::any_of(peers_, &Peer::is_stalled) ? SourceState::Stalled : SourceState::Live;
  }

  // Those of processes that have ended, are stopped, or have no socket.
  void read_unserved_streams() {
    if (Clock::now() < folder_due_at_) return;
    std::set<StreamId> served;
    for (const Peer& peer : peers_) {
      if (peer.is_stalled()) continue;
      if (!peer.status()) return;  // Its stream is not known yet, and is better served by the socket.
      served.insert(peer.status()->server);
    }
    if (!has_folder_answered()) return;
    read_capture_folder(reading_.progress.capture_path, reading_,
                        [&](StreamId stream) { return !served.contains(stream); });
    folder_due_at_ = Clock::now() + kFolderInterval;
  }

  // Another thread goes first, so that a disk that has hung does not stop what the sockets bring.
  bool has_folder_answered() {
    if (!folder_probe_.valid()) {
      std::packaged_task<void()> probe([folder = reading_.progress.capture_path] {
        for (const auto& entry : std::filesystem::directory_iterator(folder))
          std::ignore = entry.last_write_time();
      });
      folder_probe_ = probe.get_future();
      std::thread(std::move(probe)).detach();
    }
    if (folder_probe_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
    folder_probe_ = {};  // An error is an answer too.
    return true;
  }

  Reading& reading_;
  std::shared_ptr<Connection> connection_ = std::make_shared<Connection>();
  std::shared_ptr<ViewerContext> context_{connection_, &connection_->context};
  std::optional<Link>& link_ = connection_->link;
  std::list<Peer> peers_;  // The run's own address first.
  std::set<std::string> addresses_;
  std::set<StreamId> fully_served_;
  std::uint64_t retired_bytes_ = 0;
  Clock::time_point folder_due_at_;
  std::future<void> folder_probe_;
  Clock::time_point next_round_at_;
};

bool await_listener(const std::string& address, const Reading& reading) {
  ListenerProbe probe(address);
  const Clock::time_point deadline = Clock::now() + kStartupGrace;
  while (!probe.is_listening()) {
    if (Clock::now() > deadline) return false;
    reading.check_in();
    std::this_thread::sleep_for(kPollInterval);
  }
  return true;
}

bool is_listening(const std::string& noted_address) {
  try {
    return ListenerProbe(noted_address).is_listening();
  } catch (const Error&) {
    return false;  // The note is damaged, or the run is another user's; the files may still be readable.
  }
}

}  // namespace

void read_live_address(const std::string& address, Reading& reading) {
  reading.is_remote = is_remote_address(address);
  if (reading.is_remote || await_listener(address, reading)) {
    LiveRun run(address, reading);
    const auto greeting =
        run.await_greeting(reading.options.follow ? Clock::time_point::max() : Clock::now() + kAnswerLimit);
    if (greeting) return run.read(greeting->capture_path);
    if (reading.is_remote || is_listening(address)) {
      throw Error(
          address +
          " does not answer: the run is stopped, or it is not Stepscope's; resume it, or open its capture");
    }
  }
  throw Error("no run is listening on " + address +
              "; check the address, or open the capture if the run has ended");
}

bool follow_live_folder(const std::string& folder, Reading& reading) {
  const auto address = advertised_address(folder);
  if (!address || !is_listening(*address)) return false;

  LiveRun run(*address, reading);
  auto greeting = run.await_greeting(Clock::now() + kAnswerLimit);
  if (!greeting) {
    read_capture_folder(folder, reading);  // Something to look at while the run is stopped.
    greeting = run.await_greeting(Clock::time_point::max());
  }
  // The folder may be a copy, or the address may have passed to another run.
  std::error_code error;
  if (!greeting || !std::filesystem::equivalent(greeting->capture_path, folder, error)) return false;
  run.read(greeting->capture_path);
  return true;
}

}  // namespace stepscope
