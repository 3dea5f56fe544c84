#include "model/remote/gateway.h"

#include <xxhash.h>

#include <algorithm>

#include "model/format/error.h"
#include "model/format/socket_parts.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostChannels = 4096;
constexpr std::chrono::seconds kExpiry{10};
constexpr std::chrono::seconds kPresentWithin{1};
constexpr std::chrono::milliseconds kFolderInterval{100};
constexpr std::chrono::milliseconds kSurveyWait{10};
constexpr std::int64_t kBytesPerRound = std::int64_t{1} << 20;

}  // namespace

// Its identity is that of the folder, so that a viewer accepts the gateway that follows a cut link.
Gateway::Gateway(const std::string& capture_path, Send send)
    : capture_path_(capture_path),
      send_(std::move(send)),
      identity_(StreamId{XXH3_64bits(capture_path.data(), capture_path.size())}),
      survey_(capture_path, context_) {}

void Gateway::take(const std::string& viewer, std::string_view body) {
  const auto frame = parse_frame(body);
  auto request = frame ? decode_request(*frame) : std::nullopt;
  if (!request || (channels_.size() >= kMostChannels && !channels_.contains(viewer))) return;
  survey_.update();
  const StreamId stream = frame->header.stream;
  const auto known = survey_.streams().find(stream);
  if (!survey_.is_settled() || (stream != StreamId::None && known == survey_.streams().end())) return;

  const std::string address = stream == StreamId::None ? "" : known->second.address;
  const auto old = channels_.find(viewer);
  if (old != channels_.end() && (old->second.stream != stream || old->second.address != address))
    channels_.erase(old);
  Channel& channel = channels_[viewer];
  channel.stream = stream;
  channel.address = address;
  channel.heard_at = Clock::now();
  const bool stays = stream == StreamId::None ? answer_for_run(viewer, channel)
                     : address.empty()        ? answer_from_folder(viewer, channel, std::move(*request))
                                              : pass_on(channel, *request);
  if (!stays) channels_.erase(viewer);
}

bool Gateway::answer_for_run(const std::string& viewer, Channel& channel) {
  channel.status = {.server = identity_, .is_directory = true, .ended = survey_.is_over()};
  for (const auto& [stream, known] : survey_.streams())
    channel.status.process_addresses.push_back(stream_address(stream));
  return send_(viewer, encode_message(channel.status).bytes);
}

bool Gateway::pass_on(Channel& channel, const Request& request) {
  try {
    if (!channel.process) channel.process = std::make_unique<ViewerSocket>(context_, channel.address);
  } catch (const Error&) {
    return false;
  }
  return channel.process->send(request);
}

bool Gateway::answer_from_folder(const std::string& viewer, Channel& channel, Request request) {
  if (request.subscribe || request.subscription != channel.status.subscription) {
    channel.stored.reset();
    channel.credit_bytes = 0;
    channel.status = {.subscription = request.subscription};
  }
  if (request.subscribe) channel.stored.emplace(capture_path_, channel.stream, std::move(*request.subscribe));
  channel.credit_bytes = with_credit(channel.credit_bytes, request.credit_bytes);
  channel.status.server = channel.stream;
  channel.status.subscribed = channel.stored.has_value();
  channel.status.stream_bytes = channel.stored ? channel.stored->bytes_on_disk() : 0;
  return send_(viewer, encode_message(channel.status).bytes);
}

void Gateway::serve() {
  has_more_ = false;
  if (channels_.empty() && survey_.is_settled()) return;
  survey_.update();
  for (auto entry = channels_.begin(); entry != channels_.end();)
    entry = feed(entry->first, entry->second) ? std::next(entry) : channels_.erase(entry);
}

bool Gateway::feed(const std::string& viewer, Channel& channel) {
  if (Clock::now() - channel.heard_at > kExpiry) return false;
  if (channel.stored) return feed_from_folder(viewer, channel);
  // The viewer's credit bounds how much the process has sent.
  while (const auto message = channel.process ? channel.process->receive() : std::nullopt) {
    if (!send_(viewer, *message)) return false;
  }
  return true;
}

bool Gateway::feed_from_folder(const std::string& viewer, Channel& channel) {
  Status& status = channel.status;
  if (status.ended || Clock::now() < channel.read_again_at) return true;
  // Asked first, so that nothing can be written after the last read.
  const bool is_over = survey_.streams().at(channel.stream).is_over;
  const std::int64_t round_ends_at = channel.credit_bytes - kBytesPerRound;
  while (channel.credit_bytes > std::max<std::int64_t>(round_ends_at, 0)) {
    const std::optional<Frame> frame = channel.stored->next_frame();
    if (!frame) {
      channel.read_again_at = Clock::now() + kFolderInterval;
      const bool is_news = !std::exchange(status.caught_up, true) || is_over;
      status.ended = is_over;
      return !is_news || send_(viewer, encode_message(status).bytes);
    }
    if (!send_(viewer, frame->bytes)) return false;
    channel.credit_bytes -= credit_charge(frame->header);
  }
  has_more_ = has_more_ || channel.credit_bytes > 0;
  return true;
}

void Gateway::wait(std::vector<zmq::pollitem_t> others, std::chrono::milliseconds timeout) {
  if (has_more_) return;
  for (auto& [viewer, channel] : channels_) {
    if (channel.process) others.push_back({channel.process->native().handle(), 0, ZMQ_POLLIN, 0});
  }
  poll_sockets(std::move(others), survey_.is_settled() ? timeout : std::min(timeout, kSurveyWait));
}

bool Gateway::has_viewer_behind() const {
  // A viewer stops asking once it has the end of the run and of each stream.
  return std::ranges::any_of(
      channels_, [](const auto& entry) { return Clock::now() - entry.second.heard_at < kPresentWithin; });
}

}  // namespace stepscope
