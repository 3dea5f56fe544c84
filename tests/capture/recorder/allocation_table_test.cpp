#include "capture/recorder/allocation_table.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

namespace stepscope {
namespace {

TEST(AddressMap, AgreesWithAnOrderedMap) {
  std::mt19937_64 random(1);
  AddressMap<StorageId, int> map;
  std::map<StorageId, int> expected;
  for (int turn = 0; turn < 40'000; ++turn) {
    const auto key = StorageId(1 + (random() % (turn < 20'000 ? 40 : 3000) * 0x1234567));
    const int* found = map.find(key);
    ASSERT_EQ(found ? *found : -1, expected.contains(key) ? expected[key] : -1);
    if (random() % 2 == 0) {
      map[key] = expected[key] = turn;
    } else {
      ASSERT_EQ(map.take(key).has_value(), expected.erase(key) > 0);
    }
  }
  std::map<StorageId, int> visited;
  map.for_each([&](StorageId key, int value) { visited[key] = value; });
  EXPECT_EQ(visited, expected);
  EXPECT_EQ(map.size(), expected.size());
  EXPECT_EQ(map.find(StorageId::None), nullptr);
}

TEST(AllocationTable, CountsExactlyWhoeverAllocatesAndFrees) {
  std::mt19937_64 random(2);
  const std::vector<char> memory(3000);
  AllocationTable table;
  std::map<const void*, Allocation> expected;
  std::set<AllocationId> ids;
  MemoryUse use;
  for (int turn = 0; turn < 40'000; ++turn) {
    const void* address = &memory[random() % memory.size()];
    const bool as_owner = random() % 4 != 0;
    if (const auto held = expected.extract(address)) {
      const auto freed = as_owner ? table.remove_as_owner(address) : table.remove(address);
      ASSERT_TRUE(freed);
      ASSERT_EQ(freed->id, held.mapped().id);
      ASSERT_EQ(freed->bytes, held.mapped().bytes);
      use.live_bytes -= freed->bytes;
    } else {
      ASSERT_FALSE(table.remove_as_owner(address));
      const std::uint64_t bytes = 1 + (random() % 1000);
      expected[address] = as_owner ? table.add_as_owner(address, bytes) : table.add(address, bytes);
      ASSERT_TRUE(ids.insert(expected[address].id).second);
      use.peak_bytes = std::max(use.peak_bytes, use.live_bytes += bytes);
    }
    if (turn % 500 != 0) continue;
    const MemoryUse taken = table.take_use();
    ASSERT_EQ(taken.live_bytes, use.live_bytes);
    ASSERT_EQ(taken.peak_bytes, std::exchange(use.peak_bytes, use.live_bytes));
    ASSERT_EQ(table.size(), expected.size());
    for (const Allocation& each : table.live()) ASSERT_EQ(each.id, expected.at(each.address).id);
  }
}

TEST(AllocationTable, AnotherThreadFreesWhatTheOwnerIsMaking) {
  const std::vector<char> memory(2000);
  std::vector<std::atomic<bool>> is_live(memory.size());
  AllocationTable table;
  std::atomic<bool> done{false};
  std::atomic<int> freed{0};
  const auto free_all = [&] {
    for (std::size_t i = 0; i < memory.size(); ++i) {
      if (!is_live[i]) continue;
      EXPECT_EQ(table.remove(&memory[i]).value_or(Allocation{}).bytes, i + 1);
      ++freed;
      is_live[i] = false;
    }
  };
  std::thread other([&] {
    while (!done) free_all();
    free_all();
  });
  int made = 0;
  const char own = 0;
  for (std::size_t turn = 0; turn < 200'000; ++turn) {
    const std::size_t i = turn % memory.size();
    table.add_as_owner(&own, 7);
    if (!is_live[i]) {
      table.add_as_owner(&memory[i], i + 1);
      ++made;
      is_live[i] = true;
    }
    EXPECT_TRUE(table.remove_as_owner(&own));
  }
  done = true;
  other.join();
  EXPECT_EQ(freed, made);
  EXPECT_EQ(table.take_use().live_bytes, 0U);
  EXPECT_EQ(table.size(), 0U);
}

}  // namespace
}  // namespace stepscope
