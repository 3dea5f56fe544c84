// Numbers a process's collectives, and holds them from their call until the drain sends them. Any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "model/format/distributed.h"

namespace stepscope {

class DefinitionTable;

class CollectiveLog {
 public:
  static constexpr std::int64_t kOpenAfterNs = 100'000'000;
  static constexpr std::size_t kMostOpen = 4096;
  static constexpr std::size_t kMostWaiting = 32'768;
  static constexpr std::size_t kMostGroups = 4096;

  CollectiveLog(DefinitionTable& definitions, std::atomic<std::uint64_t>& dropped)
      : definitions_(definitions), dropped_(dropped) {}

  GroupId find_group(std::string_view name, std::string_view backend);
  GroupId define_group(GroupDefinition group, std::uint64_t earlier_collectives);  // None if too many.
  void forget_groups();  // Torch gives their names to new ones.

  // Fills in the number, which it returns, and the sequence. Returns 0 if the call is dropped.
  std::uint64_t begin(Collective call, bool runs_on_host);
  void skip(Collective call);  // Only counts it, so that later ones still match those of the other ranks.
  void end(std::uint64_t number, CollectiveState state, std::int64_t end_ns);

  std::uint64_t last_sequence();  // Of the latest call that was not point to point.
  // For how long one of those was running on the host since this was last asked. None if none ever has.
  std::optional<std::int64_t> take_busy_ns(std::int64_t time_ns);
  // Those that have ended and, once each, those that have been open for long or when the recording ends.
  std::vector<Collective> take(std::int64_t time_ns, bool recording_ends);

 private:
  struct Group {
    GroupId id{};
    std::string backend;
  };

  // The backends of one process group share its counts.
  struct Counts {
    std::vector<Group> groups;
    std::uint64_t collectives = 0;
    std::map<std::tuple<CollectiveKind, std::int32_t>, std::uint64_t> messages;  // By direction and peer.
  };

  struct OpenCall {
    Collective call;
    bool is_busy = false;
    bool was_sent = false;
  };

  bool count(Collective& call);  // False if its group is not known.
  void add_busy_time(std::int64_t time_ns);

  DefinitionTable& definitions_;
  std::atomic<std::uint64_t>& dropped_;
  std::mutex mutex_;
  std::map<std::string, Counts, std::less<>> by_name_;
  std::map<GroupId, Counts*> by_id_;
  std::uint32_t last_group_id_ = 0;
  int generation_ = 1;
  std::map<std::uint64_t, OpenCall> open_;
  std::vector<Collective> ended_;
  std::uint64_t last_number_ = 0;
  std::uint64_t last_sequence_ = 0;
  std::size_t busy_calls_ = 0;
  std::int64_t busy_counted_until_ns_ = 0;
  std::optional<std::int64_t> busy_ns_;
};

}  // namespace stepscope
