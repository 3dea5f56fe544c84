#include "model/remote/run_survey.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "model/format/error.h"
#include "model/format/frame_file.h"
#include "model/format/stream_files.h"
#include "model/sources/capture_files.h"
#include "model/sources/joined_nodes.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kInterval{200};
constexpr std::chrono::milliseconds kAnswerLimit{1000};
// A writer holds no lock for a moment between two segments.
constexpr std::chrono::milliseconds kBetweenSegments{150};

bool is_listening(ListenerProbe& probe) {
  try {
    return probe.is_listening();
  } catch (const Error&) {
    return false;  // Another user's run; its files may still be readable.
  }
}

// Its writer always holds the newest summary segment.
bool has_writer(const StreamFiles& files) {
  return !files.summaries.empty() && is_being_written(files.summaries.back().path);
}

}  // namespace

bool is_being_recorded(const std::string& capture_path) {
  const auto address = advertised_address(capture_path);
  try {
    if (address && ListenerProbe(*address).is_listening()) return true;
  } catch (const Error&) {
    return false;
  }
  return has_running_node(capture_path) ||
         std::ranges::any_of(list_streams(capture_path),
                             [](const auto& entry) { return has_writer(entry.second); });
}

RunSurvey::RunSurvey(std::string capture_path, ViewerContext& context)
    : capture_path_(std::move(capture_path)), context_(context) {}

void RunSurvey::update() {
  const bool has_news = hear_answers();
  if (!has_news && Clock::now() < due_at_) return;
  if (Clock::now() >= due_at_) {
    due_at_ = Clock::now() + kInterval;
    for (auto at = servers_.begin(); at != servers_.end();)
      at = is_listening(at->second.probe) ? std::next(at) : servers_.erase(at);
    for (auto& [address, server] : servers_) {
      if (server.socket) server.socket->send({});
    }
    if (const auto address = advertised_address(capture_path_)) find(*address);
  }
  std::vector<std::string> listed;
  for (const auto& [address, server] : servers_) {
    if (!server.status) continue;
    listed.insert(listed.end(), server.status->process_addresses.begin(),
                  server.status->process_addresses.end());
  }
  for (const std::string& address : listed) find(address);
  update_streams();
}

void RunSurvey::find(const std::string& address) {
  if (servers_.contains(address) || foreign_.contains(address)) return;
  try {
    Server server(address);
    if (!is_listening(server.probe)) return;
    server.socket = std::make_unique<ViewerSocket>(context_, address);
    server.socket->send({});
    servers_.emplace(address, std::move(server));
  } catch (const Error&) {
    return;  // The folder serves its streams.
  }
}

bool RunSurvey::hear_answers() {
  bool has_news = false;
  for (auto& [address, server] : servers_) {
    while (const auto message = server.socket ? server.socket->receive() : std::nullopt) {
      const auto frame = parse_frame(*message);
      auto status = frame ? decode_status(*frame) : std::nullopt;
      if (!status || status == server.status) continue;
      has_news = true;
      if (!status->is_directory) server.socket.reset();
      server.status = std::move(status);
    }
  }
  // The folder may be a copy, or the address may have passed to another run.
  std::erase_if(servers_, [&](const auto& entry) {
    const std::optional<Status>& status = entry.second.status;
    std::error_code error;
    const bool is_other = has_news && status && status->capture_path != capture_path_ &&
                          !std::filesystem::equivalent(status->capture_path, capture_path_, error);
    if (is_other) foreign_.insert(entry.first);
    return is_other;
  });
  return has_news;
}

void RunSurvey::update_streams() {
  const Clock::time_point now = Clock::now();
  for (auto& [stream, known] : streams_) known.address.clear();
  for (const auto& [stream, files] : list_streams(capture_path_)) {
    if (streams_.try_emplace(stream).second || has_writer(files)) written_at_[stream] = now;
  }
  bool awaits_answer = false;
  for (const auto& [address, server] : servers_) {
    awaits_answer = awaits_answer || (!server.status && now - server.found_at < kAnswerLimit);
    if (server.status && !server.status->is_directory) streams_[server.status->server].address = address;
  }
  is_settled_ = is_settled_ || !awaits_answer;
  is_over_ = servers_.empty() && !has_running_node(capture_path_);
  for (auto& [stream, known] : streams_) {
    known.is_over = known.address.empty() && now - written_at_[stream] > kBetweenSegments;
    is_over_ = is_over_ && known.is_over;
  }
}

}  // namespace stepscope
