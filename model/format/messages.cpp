#include "model/format/messages.h"

#include <messages_generated.h>

#include "model/format/flat_tables.h"
#include "model/format/known_values.h"

namespace stepscope {
namespace {

// Leaving ranges out only makes the server send frames that the viewer then discards.
constexpr std::size_t kMaxRangeBounds = kMaxRequestBytes / sizeof(std::uint64_t) / 4;

auto write_ranges(FlatBuilder& out, const SequenceSet& sequences) {
  std::vector<std::uint64_t> bounds;
  for (const auto& [begin, end] : sequences.ranges()) {
    if (bounds.size() >= kMaxRangeBounds) break;
    bounds.insert(bounds.end(), {begin, end});
  }
  return out.CreateVector(bounds);
}

SequenceSet read_ranges(FlatReader& in, const flatbuffers::Vector<std::uint64_t>* stored) {
  SequenceSet sequences;
  const auto bounds = in.numbers<std::uint64_t>(stored);
  for (std::size_t i = 0; i + 1 < bounds.size(); i += 2) sequences.insert(bounds[i], bounds[i + 1]);
  return sequences;
}

auto write_subscribe(FlatBuilder& out, const Subscribe& subscribe) {
  const Cursor& cursor = subscribe.cursor;
  return flat::CreateSubscribe(out, subscribe.follow, cursor.next_definitions, cursor.next_summary,
                               write_ranges(out, cursor.details), write_ranges(out, cursor.tensors),
                               subscribe.takes_indexes);
}

Subscribe read_subscribe(FlatReader& in, const flat::Subscribe& stored) {
  return {stored.follow(),
          {stored.next_definitions(), stored.next_summary(), read_ranges(in, stored.detail_ranges()),
           read_ranges(in, stored.tensor_ranges())},
          stored.takes_indexes()};
}

auto write_errand(FlatBuilder& out, const FetchTensor& fetch) {
  const BindingKey& key = fetch.tensor;
  return flat::CreateErrand(out, flat::CreateFetchTensor(out, raw(key.parameter), raw(key.role),
                                                         raw(key.optimizer), raw(key.name)));
}

auto write_errand(FlatBuilder& out, const FetchTiles& tiles) {
  return flat::CreateErrand(out, 0,
                            flat::CreateFetchTiles(out, raw(tiles.copy), tiles.first_tile, tiles.tile_count));
}

auto write_errand(FlatBuilder& out, const PauseRecording& pause) {
  return flat::CreateErrand(out, 0, 0, flat::CreatePauseRecording(out, pause.first_step));
}

auto write_errand(FlatBuilder& out, const ResumeRecording& resume) {
  return flat::CreateErrand(out, 0, 0, 0, flat::CreateResumeRecording(out, resume.unrecorded_steps));
}

auto write_errand(FlatBuilder& out, const RecordInFull& detail) {
  return flat::CreateErrand(out, 0, 0, 0, 0, flat::CreateRecordInFull(out, detail.first_step, detail.steps));
}

auto write_errand(FlatBuilder& out, const SetDetailLevel& level) {
  return flat::CreateErrand(out, 0, 0, 0, 0, 0, flat::CreateSetDetailLevel(out, level.first_step, level.all));
}

auto write_command(FlatBuilder& out, const Command& command) {
  return std::visit([&](const auto& each) { return write_errand(out, each); }, command);
}

std::optional<Command> read_recording_command(const flat::Errand& errand) {
  if (const auto* pause = errand.pause(); pause && pause->first_step() >= 0) {
    return PauseRecording{pause->first_step()};
  }
  if (const auto* resume = errand.resume(); resume && resume->unrecorded_steps() >= 0) {
    return ResumeRecording{resume->unrecorded_steps()};
  }
  if (const auto* level = errand.level(); level && level->first_step() >= 0) {
    return SetDetailLevel{level->first_step(), level->all()};
  }
  const auto* detail = errand.in_full();
  if (!detail || detail->first_step() < 0 || detail->steps() == 0 ||
      detail->steps() > RecordInFull::kMostSteps)
    return std::nullopt;
  return RecordInFull{detail->first_step(), detail->steps()};
}

std::optional<Command> read_command(FlatReader& /*in*/, const flat::Errand& errand) {
  if (auto command = read_recording_command(errand)) return command;
  if (const flat::FetchTiles* tiles = errand.tiles()) {
    if (tiles->copy() == 0 || tiles->tile_count() == 0) return std::nullopt;
    return FetchTiles{CopyId{tiles->copy()}, tiles->first_tile(), tiles->tile_count()};
  }
  const flat::FetchTensor* tensor = errand.tensor();
  if (tensor == nullptr || tensor->parameter() == 0) return std::nullopt;
  const BindingKey key{ParameterId{tensor->parameter()}, BindingRole{tensor->role()},
                       OptimizerId{tensor->optimizer()}, StringId{tensor->name()}};
  const bool names_a_state = key.optimizer != OptimizerId::None || key.name != StringId::None;
  if (!is_known(key.role) || names_a_state != (key.role == BindingRole::OptimizerState)) return std::nullopt;
  return FetchTensor{key};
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

Frame encode_message(const Request& request, StreamId stream) {
  FlatBuilder out;
  const auto root =
      flat::CreateRequest(out, request.subscription, request.credit_bytes,
                          request.subscribe ? flat::Command::Subscribe : flat::Command::NONE,
                          request.subscribe ? write_subscribe(out, *request.subscribe).Union() : 0,
                          write_list(out, request.commands, write_command));
  return plain_frame({.kind = FrameKind::Request, .stream = stream}, finish_payload(out, root));
}

Frame encode_message(const Status& status) {
  FlatBuilder out;
  const auto root =
      flat::CreateStatus(out, status.is_directory, write_text(out, status.capture_path),
                         write_list(out, status.process_addresses, write_listing), status.subscription,
                         status.subscribed, status.caught_up, status.stream_bytes, status.ended);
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
  request.commands = in.list<Command>(root->errands(), read_command);
  if (request.commands.size() > kMaxCommandsInRequest) request.commands.resize(kMaxCommandsInRequest);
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
                .stream_bytes = root->stream_bytes(),
                .ended = root->ended()};
}

}  // namespace stepscope
