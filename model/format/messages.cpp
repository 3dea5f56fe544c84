#include "model/format/messages.h"

#include <messages_generated.h>

#include "model/format/flat_tables.h"

namespace stepscope {
namespace {

// Leaving ranges out only makes the server send frames that the viewer then discards.
constexpr std::size_t kMaxRangeBounds = kMaxRequestBytes / sizeof(std::uint64_t) / 2;

auto write_subscribe(FlatBuilder& out, const Subscribe& subscribe) {
  std::vector<std::uint64_t> bounds;
  for (const auto& [begin, end] : subscribe.cursor.details.ranges()) {
    if (bounds.size() >= kMaxRangeBounds) break;
    bounds.insert(bounds.end(), {begin, end});
  }
  return flat::CreateSubscribe(out, subscribe.follow, subscribe.cursor.next_definitions,
                               subscribe.cursor.next_summary, out.CreateVector(bounds));
}

Subscribe read_subscribe(FlatReader& in, const flat::Subscribe& stored) {
  Subscribe subscribe{stored.follow(), {stored.next_definitions(), stored.next_summary()}};
  const auto bounds = in.numbers<std::uint64_t>(stored.detail_ranges());
  for (std::size_t i = 0; i + 1 < bounds.size(); i += 2)
    subscribe.cursor.details.insert(bounds[i], bounds[i + 1]);
  return subscribe;
}

auto write_listing(FlatBuilder& out, const std::string& address) {
  return flat::CreateListing(out, write_text(out, address));
}

std::string read_listing(FlatReader& in, const flat::Listing& listing) { return in.text(listing.address()); }

// A copy, for its alignment. Messages are never compressed.
std::string payload_of(const FrameView& frame, FrameKind kind) {
  if (frame.header.kind != kind || frame.header.codec != Codec::None) return {};
  return std::string(frame.bytes.substr(kHeaderBytes));
}

}  // namespace

Frame encode_message(const Request& request) {
  FlatBuilder out;
  const auto root =
      flat::CreateRequest(out, request.subscription, request.credit_bytes,
                          request.subscribe ? flat::Command::Subscribe : flat::Command::NONE,
                          request.subscribe ? write_subscribe(out, *request.subscribe).Union() : 0);
  return plain_frame({.kind = FrameKind::Request}, finish_payload(out, root));
}

Frame encode_message(const Status& status) {
  FlatBuilder out;
  const auto root =
      flat::CreateStatus(out, status.is_directory, write_text(out, status.capture_path),
                         write_list(out, status.process_addresses, write_listing), status.subscription,
                         status.subscribed, status.caught_up, status.stream_bytes);
  return plain_frame({.kind = FrameKind::Status, .stream = status.server}, finish_payload(out, root));
}

std::optional<Request> decode_request(const FrameView& frame) {
  const std::string payload = payload_of(frame, FrameKind::Request);
  FlatReader in(payload);
  const auto* root = in.root<flat::Request>();
  if (!root) return std::nullopt;
  Request request{root->subscription(), root->credit_bytes()};
  if (const auto* subscribe = root->command_as_Subscribe())
    request.subscribe = read_subscribe(in, *subscribe);
  return request;
}

std::optional<Status> decode_status(const FrameView& frame) {
  const std::string payload = payload_of(frame, FrameKind::Status);
  FlatReader in(payload);
  const auto* root = in.root<flat::Status>();
  if (!root) return std::nullopt;
  return Status{.server = frame.header.stream,
                .is_directory = root->is_directory(),
                .capture_path = in.text(root->capture_path()),
                .process_addresses = in.list<std::string>(root->processes(), read_listing),
                .subscription = root->subscription(),
                .subscribed = root->subscribed(),
                .caught_up = root->caught_up(),
                .stream_bytes = root->stream_bytes()};
}

}  // namespace stepscope
