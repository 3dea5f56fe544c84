#include "model/sources/trace/collectives.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <tuple>
#include <utility>

#include "model/sources/trace/json_cursor.h"

namespace stepscope::trace {
namespace {

constexpr std::size_t kMostGroups = 4096;

std::string text_in(std::string_view json) {
  return json.size() >= 2 && json.starts_with('"') ? std::string(JsonCursor(json).value())
                                                   : std::string(json);
}

std::int64_t count_in(std::string_view json, std::int64_t most) {
  return std::clamp<std::int64_t>(integer_in(json).value_or(0), 0, most);
}

// Torch spells them "allreduce", "_allgather_base", "all_to_allv" and so on. It also lists "wait" and "init".
CollectiveKind kind_of(std::string name) {
  using enum CollectiveKind;
  constexpr std::pair<std::string_view, CollectiveKind> kStarts[] = {
      {"barrier", Barrier},     {"allreduce", AllReduce},
      {"allgather", AllGather}, {"reducescatter", ReduceScatter},
      {"alltoall", AllToAll},   {"broadcast", Broadcast},
      {"reduce", Reduce},       {"gather", Gather},
      {"scatter", Scatter},     {"send", Send},
      {"recv", Receive}};
  std::erase(name, '_');
  for (const auto& [start, kind] : kStarts) {
    if (name.starts_with(start)) return kind;
  }
  return Other;
}

// 0 if it is not known.
std::uint64_t element_bytes(std::string_view dtype) {
  constexpr std::pair<std::string_view, std::uint64_t> kSizes[] = {
      {"Byte", 1}, {"Char", 1},  {"Bool", 1}, {"Short", 2},  {"Half", 2},         {"BFloat16", 2},
      {"Int", 4},  {"Float", 4}, {"Long", 8}, {"Double", 8}, {"ComplexFloat", 8}, {"ComplexDouble", 16}};
  for (const auto& [name, bytes] : kSizes) {
    if (name == dtype) return bytes;
  }
  return dtype.starts_with("Float8") ? 1 : 0;
}

// A long list is written with "..." in it, and then says too little.
std::vector<std::int32_t> ranks_in(const std::string& list, std::int32_t size) {
  std::vector<std::int32_t> ranks;
  for (std::size_t at = list.find_first_of("0123456789"); at != std::string::npos;) {
    const std::size_t end = list.find_first_not_of("0123456789", at);
    ranks.push_back(
        static_cast<std::int32_t>(count_in(std::string_view(list).substr(at, end - at), INT32_MAX)));
    at = list.find_first_of("0123456789", end);
  }
  if (std::ssize(ranks) != size) ranks.clear();
  return ranks;
}

}  // namespace

void Collectives::add(const Event& event, TimeRange time, std::uint32_t row) {
  if (event.name != "record_param_comms" || time.begin_ns <= 0) return;
  const CollectiveKind kind = kind_of(text_in(event.argument("Collective name")));
  const GroupId group = kind == CollectiveKind::Other ? GroupId::None : group_of(event);
  if (group == GroupId::None) return;
  constexpr std::int64_t kMostElements = std::int64_t{1} << 56;
  const std::uint64_t bytes =
      kind == CollectiveKind::Barrier ? 0 : element_bytes(text_in(event.argument("dtype")));
  const std::string_view peer = event.argument(kind == CollectiveKind::Send ? "Dst Rank" : "Src Rank");
  const bool has_peer = is_point_to_point(kind) && integer_in(peer);
  calls_.push_back({.begin_ns = time.begin_ns,
                    .end_ns = time.end_ns,
                    .sequence = is_point_to_point(kind)
                                    ? 0
                                    : static_cast<std::uint64_t>(count_in(event.argument("Seq"), INT64_MAX)),
                    .input_bytes = bytes * count_in(event.argument("In msg nelems"), kMostElements),
                    .output_bytes = bytes * count_in(event.argument("Out msg nelems"), kMostElements),
                    .group = group,
                    .thread = ThreadId{row},
                    .peer = has_peer ? static_cast<std::int32_t>(count_in(peer, INT32_MAX)) : -1,
                    .kind = kind,
                    .state = CollectiveState::Issued});
}

GroupId Collectives::group_of(const Event& event) {
  std::string name = text_in(event.argument("Process Group Name"));
  if (name.empty()) name = text_in(event.argument("Process Group ID"));
  if (const auto known = groups_.find(name); known != groups_.end()) return known->second.id;
  if (groups_.size() == kMostGroups) return GroupId::None;
  const auto size = static_cast<std::int32_t>(count_in(event.argument("Group size"), INT32_MAX));
  const GroupId id{static_cast<std::uint32_t>(groups_.size() + 1)};
  groups_[name] = {.id = id,
                   .name = name,
                   .description = text_in(event.argument("Process Group Description")),
                   .size = size,
                   .own_rank = static_cast<std::int32_t>(count_in(event.argument("Rank"), INT32_MAX)),
                   .ranks = ranks_in(text_in(event.argument("Process Group Ranks")), size)};
  return id;
}

std::vector<GroupDefinition> Collectives::groups() const {
  const auto all = std::views::values(groups_);
  return {all.begin(), all.end()};
}

std::vector<Collective> Collectives::take(const std::vector<ThreadId>& threads) {
  std::ranges::sort(calls_, {},
                    [](const Collective& call) { return std::tuple(call.end_ns, call.begin_ns, call.kind); });
  std::map<GroupId, std::uint64_t> counts;
  std::uint64_t number = 0;
  for (Collective& call : calls_) {
    call.number = ++number;
    call.thread = threads.at(raw(call.thread));
    if (call.sequence == 0 && !is_point_to_point(call.kind)) call.sequence = ++counts[call.group];
  }
  return std::move(calls_);
}

}  // namespace stepscope::trace
