#include "model/sources/peer.h"

#include "model/sources/wording.h"

namespace stepscope {
namespace {

constexpr std::chrono::milliseconds kPingInterval{150};
constexpr std::chrono::milliseconds kReceiveSlice{20};
constexpr std::chrono::seconds kStalledAfter{2};
constexpr std::size_t kMostUnsentCommands = 4096;

}  // namespace

Peer::Peer(ViewerContext& context, const std::string& address, Reading& reading)
    : address_(address), reading_(reading), socket_(context, address) {
  if (!reading.is_remote) probe_.emplace(address);
}

void Peer::exchange() {
  if (std::exchange(must_subscribe_, false)) {
    ++subscription_;
    credit_owed_bytes_ = kCreditWindowBytes;
    send(Subscribe{reading_.options.follow, reading_.adapter.cursor(status_->server)});
  }
  const bool is_drained = receive();
  if (is_gone_) return;
  // A server sends in order, so what a frame still waits for is lost.
  if (is_process()) reading_.adapter.release(status_->server);
  if (credit_owed_bytes_ >= kCreditWindowBytes / 4 || (!commands_.empty() && !unanswered_since_)) {
    send();
  } else if (Clock::now() - sent_at_ >= kPingInterval) {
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
  reading_.adapter.add(frame);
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
  status_ = std::move(status);
}

void Peer::send(std::optional<Subscribe> subscribe) {
  // After a failure the next ping carries the credit, or learns that it must subscribe again.
  const auto batch_end = commands_.begin() + std::min(commands_.size(), kMaxCommandsInRequest);
  if (socket_.send({subscription_,
                    static_cast<std::uint64_t>(credit_owed_bytes_),
                    std::move(subscribe),
                    {commands_.begin(), batch_end}})) {
    credit_owed_bytes_ = 0;
    commands_.erase(commands_.begin(), batch_end);
  }
  sent_at_ = Clock::now();
  if (!unanswered_since_) unanswered_since_ = sent_at_;
}

}  // namespace stepscope
