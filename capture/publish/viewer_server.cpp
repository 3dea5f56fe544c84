#include "capture/publish/viewer_server.h"

#include <algorithm>
#include <limits>

#include "model/format/retention_codec.h"

namespace stepscope {
namespace {

constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();
constexpr std::uint64_t kLiveEdgeFrames = 8;
// So that every viewer gets its turn.
constexpr int kRequestsPerRound = 256;
constexpr std::int64_t kBytesPerRound = std::int64_t{1} << 20;

}  // namespace

Subscription::Subscription(const LiveLog& log, Subscribe request)
    : log_(log),
      sent_(std::move(request.cursor)),
      definitions_limit_(request.follow ? kNoLimit : log.definitions().count()),
      summary_limit_(request.follow ? kNoLimit : log.count(FrameKind::Summary)),
      detail_limit_(request.follow ? kNoLimit : log.count(FrameKind::Detail)),
      tensor_limit_(request.follow ? kNoLimit : log.count(FrameKind::Tensor)),
      older_tensors_(log.count(FrameKind::Tensor)) {
  sent_summaries_.insert(0, sent_.next_summary);
  old_tensor_reader_.reads_only_disk = true;
  old_detail_reader_.takes_indexes = request.takes_indexes;
}

FramePtr Subscription::next_frame() {
  if (sent_.next_definitions < std::min<std::uint64_t>(definitions_limit_, log_.definitions().count())) {
    const FramePtr& frame = log_.definitions().first_from(sent_.next_definitions);
    sent_.next_definitions = frame->header.sequence + 1;
    return frame;
  }
  FramePtr frame = take_evicted();
  is_waiting_ = false;
  const auto take = [&](FrameKind kind, std::uint64_t begin, std::uint64_t end, SequenceSet& sent,
                        LiveLog::Reader& reader) {
    if (frame || is_waiting_) return;
    frame = log_.take_next(kind, begin, end, sent, reader);
    is_waiting_ = reader.is_waiting();
  };
  const std::uint64_t details = std::min(detail_limit_, log_.count(FrameKind::Detail));
  const std::uint64_t edge = details - std::min(details, kLiveEdgeFrames);
  take(FrameKind::Summary, 0, summary_limit_, sent_summaries_, summary_reader_);
  take(FrameKind::Tensor, older_tensors_, tensor_limit_, sent_.tensors, new_tensor_reader_);
  take(FrameKind::Detail, edge, details, sent_.details, edge_reader_);
  take(FrameKind::Detail, 0, edge, sent_.details, old_detail_reader_);
  take(FrameKind::Tensor, 0, older_tensors_, sent_.tensors, old_tensor_reader_);
  if (frame && frame->header.kind == FrameKind::History && frame->header.sequence >= summary_limit_)
    extend_to_now();
  return frame || is_waiting_ ? frame : take_evicted();
}

FramePtr Subscription::take_evicted() {
  FramePtr frame = log_.disk().evicted();
  if (!frame || frame->header.sequence <= sent_evictions_) return nullptr;
  sent_evictions_ = frame->header.sequence;
  for (const EvictedStretch& stretch : stretches_of(frame->view())) {
    sent_.details.insert(stretch.first_frame, stretch.end_frame);
    if (stretch.end_frame > detail_limit_) extend_to_now();
  }
  return frame;
}

// All that a viewer without `follow` asked for has made way for later frames, so it gets those.
void Subscription::extend_to_now() {
  definitions_limit_ = log_.definitions().count();
  summary_limit_ = log_.count(FrameKind::Summary);
  detail_limit_ = log_.count(FrameKind::Detail);
}

ViewerServer::ViewerServer(const std::string& address, const LiveLog& log, StreamId stream,
                           std::string capture_path, std::chrono::milliseconds expiry)
    : socket_(address), log_(log), stream_(stream), capture_path_(std::move(capture_path)), expiry_(expiry) {}

bool ViewerServer::serve() {
  for (int i = 0; i < kRequestsPerRound; ++i) {
    auto received = socket_.receive();
    if (!received) break;
    if (received->request) answer(received->viewer, std::move(*received->request));
  }
  bool has_more = false;
  for (auto entry = viewers_.begin(); entry != viewers_.end();) {
    entry = feed(entry->first, entry->second, has_more) ? std::next(entry) : viewers_.erase(entry);
  }
  return has_more;
}

void ViewerServer::answer(const std::string& name, Request request) {
  commands_.insert(commands_.end(), request.commands.begin(), request.commands.end());
  if (request.subscribe) {
    viewers_.erase(name);
    viewers_.emplace(name, Viewer{{log_, std::move(*request.subscribe)}, request.subscription});
  }
  const auto entry = viewers_.find(name);
  const bool is_known = entry != viewers_.end() && entry->second.subscription_number == request.subscription;
  Viewer* const viewer = is_known ? &entry->second : nullptr;
  if (viewer) {
    viewer->credit_bytes = with_credit(viewer->credit_bytes, request.credit_bytes);
    viewer->heard_at = Clock::now();
  }
  if (!send_status(name, request.subscription, viewer)) viewers_.erase(name);
}

bool ViewerServer::feed(const std::string& name, Viewer& viewer, bool& has_more) {
  if (Clock::now() - viewer.heard_at > expiry_) return false;
  const std::int64_t round_ends_at = viewer.credit_bytes - kBytesPerRound;
  while (viewer.credit_bytes > 0) {
    if (viewer.credit_bytes <= round_ends_at) {
      has_more = true;
      break;
    }
    const FramePtr frame = viewer.subscription.next_frame();
    if (!frame) {
      // A report of the run so far makes do without what a hung disk holds.
      const bool has_more_to_come = viewer.subscription.is_waiting() && !log_.disk().has_hung();
      return has_more_to_come || std::exchange(viewer.has_caught_up, true) ||
             send_status(name, viewer.subscription_number, &viewer);
    }
    if (!socket_.send(name, *frame)) return false;
    viewer.credit_bytes -= credit_charge(frame->header);
  }
  return true;
}

bool ViewerServer::send_status(const std::string& name, std::uint64_t subscription_number,
                               const Viewer* viewer) {
  return socket_.send(name, encode_message(Status{.server = stream_,
                                                  .capture_path = capture_path_,
                                                  .subscription = subscription_number,
                                                  .subscribed = viewer != nullptr,
                                                  .caught_up = viewer != nullptr && viewer->has_caught_up,
                                                  .stream_bytes = log_.total_bytes()}));
}

}  // namespace stepscope
