// What viewers and servers say to each other besides the frames of a stream. See docs/format.md.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/format/commands.h"
#include "model/format/frame.h"
#include "model/format/sequence_set.h"

namespace stepscope {

inline constexpr std::size_t kMaxRequestBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxCommandsInRequest = 64;

// The most credit that a viewer can hold.
inline constexpr std::int64_t kCreditWindowBytes = std::int64_t{4} << 20;
// Small frames are charged more than their size, so that credit also bounds the number of messages.
inline constexpr std::int64_t kLeastChargeBytes = std::int64_t{4} << 10;

inline std::int64_t credit_charge(const FrameHeader& header) {
  return std::max(static_cast<std::int64_t>(header.frame_bytes()), kLeastChargeBytes);
}

// A repayment may exceed the window, since it includes the frame that overdrew the credit.
inline std::int64_t with_credit(std::int64_t credit_bytes, std::uint64_t repaid_bytes) {
  const auto added = static_cast<std::int64_t>(std::min<std::uint64_t>(repaid_bytes, 2 * kMaxPayloadBytes));
  return std::min(credit_bytes + added, kCreditWindowBytes);
}

// What a viewer already has of a stream.
struct Cursor {
  std::uint64_t next_definitions = 0;
  std::uint64_t next_summary = 0;
  SequenceSet details;
  SequenceSet tensors;
  bool operator==(const Cursor&) const = default;
};

struct Subscribe {
  bool follow = false;  // Otherwise only the frames that exist now.
  Cursor cursor;
  bool takes_indexes = false;  // An Index frame may stand for the older Detail frames that it lists.
  bool operator==(const Subscribe&) const = default;
};

// From a viewer. Every request is also a ping, and is answered with a Status.
struct Request {
  std::uint64_t subscription = 0;  // The viewer numbers its subscriptions from 1.
  std::uint64_t credit_bytes = 0;  // Added to what the server may send.
  std::optional<Subscribe> subscribe;
  std::vector<Command> commands;  // Decoding leaves out those that make no sense, or are too many.
  bool operator==(const Request&) const = default;
};

struct Status {
  StreamId server{};  // The process's stream; for a directory, a random number.
  bool is_directory = false;
  std::string capture_path;
  std::vector<std::string> process_addresses;  // Directory only; the rest are for a process.
  std::uint64_t subscription = 0;              // The one that this is about.
  bool subscribed = false;                     // False if it is unknown or has expired.
  bool caught_up = false;                      // Everything asked for was sent before this message.
  std::uint64_t stream_bytes = 0;              // Of all frames so far.
  bool ended = false;  // From a gateway: no process is left, or the stream is over and has been sent.
  bool operator==(const Status&) const = default;
};

// A gateway passes the request on to `stream`, or answers for the run if that is None.
Frame encode_message(const Request& request, StreamId stream = {});
Frame encode_message(const Status& status);

// Empty for a frame of another kind, or a damaged one.
std::optional<Request> decode_request(const FrameView& frame);
std::optional<Status> decode_status(const FrameView& frame);

}  // namespace stepscope
