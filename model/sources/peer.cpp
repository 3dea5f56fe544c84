#include "model/sources/peer.h"

#include <algorithm>

#include "model/index/segment_index.h"
#include "model/sources/detail_choice.h"
#include "model/sources/detail_origins.h"
#include "model/sources/wording.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kPingInterval{150};
constexpr std::chrono::milliseconds kReceiveSlice{20};
constexpr std::chrono::seconds kStalledAfter{2};
constexpr std::size_t kMostUnsentCommands = 4096;

// Hundreds of idle ranks would otherwise cost thousands of messages a second.
std::chrono::milliseconds ping_interval(std::size_t peers) {
  constexpr std::size_t kPeersAtFullRate = 48;
  constexpr std::size_t kMostSlowing = 5;
  return kPingInterval * static_cast<int>(std::clamp<std::size_t>(peers / kPeersAtFullRate, 1, kMostSlowing));
}

}  // namespace

Peer::Peer(std::shared_ptr<ViewerContext> context, const std::string& address, Reading& reading)
    : context_(std::move(context)), address_(address), reading_(reading), socket_(*context_, address) {
  if (!reading.is_remote) probe_.emplace(address);
}

bool Peer::wants_detail() const {
  DetailChoice* const choice = reading_.options.detail_choice;
  return choice == nullptr || !reading_.options.follow || has_ended_ || choice->wants(status_->server);
}

void Peer::subscribe() {
  if (!origin_) origin_ = live_origin(context_, address_, reading_.is_remote ? "" : status_->capture_path);
  ++subscription_;
  credit_owed_bytes_ = kCreditWindowBytes;
  has_asked_for_detail_ = wants_detail();
  Subscribe wanted{reading_.options.follow, reading_.adapter.cursor(status_->server),
                   status_->stream_bytes > reading_.adapter.detail_budget_bytes() / kDetailExpansion};
  if (!has_asked_for_detail_) wanted.cursor.details.insert(0, UINT64_MAX);
  send(std::move(wanted));
}

void Peer::exchange(std::size_t peers) {
  if (std::exchange(must_subscribe_, false) || (subscription_ > 0 && wants_detail() != has_asked_for_detail_))
    subscribe();
  const bool is_drained = receive();
  if (is_gone_) return;
  // A server sends in order, so what a frame still waits for is lost.
  if (is_process()) reading_.adapter.release(status_->server);
  if (credit_owed_bytes_ >= kCreditWindowBytes / 4 || (!commands_.empty() && !unanswered_since_)) {
    send();
  } else if (Clock::now() - sent_at_ >= ping_interval(peers)) {
    is_gone_ = is_drained && unanswered_since_ && probe_ && !probe_->is_listening();
    send();
  }
}

void Peer::ask(const Command& command) {
  if (commands_.size() == kMostUnsentCommands) commands_.pop_front();
  commands_.push_back(command);
}

bool Peer::is_stalled() const { return unanswered_since_ && sent_at_ - *unanswered_since_ >= kStalledAfter; }

bool Peer::receive() {
  const Clock::time_point deadline = Clock::now() + kReceiveSlice;
  do {
    const auto message = socket_.receive();
    if (!message) return true;
    if (const auto frame = parse_frame(*message)) take(*frame);
  } while (!is_gone_ && Clock::now() < deadline);
  return false;
}

void Peer::take(const FrameView& frame) {
  if (frame.header.is_newer_format()) throw newer_format_error(address_);
  unanswered_since_.reset();
  if (auto status = decode_status(frame)) return take(std::move(*status));
  if (!is_stream_kind(frame.header.kind)) return;
  credit_owed_bytes_ += credit_charge(frame.header);
  reading_.progress.bytes_done += frame.bytes.size();
  if (frame.header.kind != FrameKind::Index) return reading_.adapter.add(frame, {origin_});
  if (const auto pages = origin_ ? decode_index_frame(frame) : std::nullopt)
    reading_.adapter.add_pages(frame.header.stream, *pages, origin_);
}

void Peer::take(Status status) {
  if (status_ && status_->server != status.server) {
    is_gone_ = true;  // Another run has taken the address.
    return;
  }
  if (!status.is_directory && status.subscription == subscription_) {
    must_subscribe_ = !status.subscribed;
    has_caught_up_ = has_caught_up_ || status.caught_up;
  }
  if (status.ended && !status.is_directory) {
    has_ended_ = true;
    status.ended = has_asked_for_detail_ && status.subscription == subscription_;
  }
  status_ = std::move(status);
}

void Peer::send(std::optional<Subscribe> wanted) {
  // After a failure the next ping carries the credit, or learns that it must subscribe again.
  const auto batch_end = commands_.begin() + std::min(commands_.size(), kMaxCommandsInRequest);
  if (socket_.send({subscription_,
                    static_cast<std::uint64_t>(credit_owed_bytes_),
                    std::move(wanted),
                    {commands_.begin(), batch_end}})) {
    credit_owed_bytes_ = 0;
    commands_.erase(commands_.begin(), batch_end);
  }
  sent_at_ = Clock::now();
  if (!unanswered_since_) unanswered_since_ = sent_at_;
}

}  // namespace stepscope
