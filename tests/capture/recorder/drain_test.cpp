// From real writer threads through the buffers to finished spans. Tensors are covered end to end, with torch.
#include "capture/recorder/drain.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <random>
#include <ranges>
#include <set>
#include <thread>

#include "capture/recorder/clock.h"

namespace stepscope {
namespace {

class DrainTest : public testing::Test {
 protected:
  void open(std::size_t buffer_bytes) {
    log.emplace(no_tensors, ProcessInfo{}, buffer_bytes);
    const auto keep_drops = [this](const Summary& summary) {
      for (const Drop& drop : summary.drops) dropped += drop.spans;
      open_spans = summary.open_spans.spans;
    };
    const auto keep_spans = [this](const Detail& detail) {
      if (!disk_is_stuck) spans.insert(spans.end(), detail.spans.begin(), detail.spans.end());
      return !disk_is_stuck;
    };
    drain.emplace(*log, DrainOutput{[](const Definitions&) {}, keep_drops, keep_spans});
  }

  void finish() { drain->flush({.until_ns = now_ns(), .ended = true}); }

  // Begins `count` spans and ends them all, mostly innermost first.
  void write_random_spans(unsigned seed, int count) {
    std::mt19937 random(seed);
    const auto writer = log->add_this_thread();
    std::vector<SpanId> begun;
    while (count > 0 || !begun.empty()) {
      if (count > 0 && (begun.empty() || (begun.size() < 12 && random() % 2 == 0))) {
        --count;
        const SpanId id = writer->begin_span({.sequence = -1, .kind = SpanKind::Range}, {});
        if (id != SpanId::None) begun.push_back(id);
      } else {
        const std::size_t index = random() % 8 == 0 ? random() % begun.size() : begun.size() - 1;
        writer->end_span(begun[index], {}, std::nullopt, 0);
        begun.erase(begun.begin() + index);
      }
    }
    writer->exited = true;
  }

  const ss_torch no_tensors{};
  std::optional<EventLog> log;
  std::optional<Drain> drain;
  std::vector<Span> spans;
  std::vector<Span> open_spans;  // As last announced.
  std::uint64_t dropped = 0;
  bool disk_is_stuck = false;
};

std::int64_t covered_ns(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::begin_ns);
  std::int64_t total_ns = 0;
  std::int64_t reached_ns = 0;
  for (const Span& span : spans) {
    total_ns += std::max<std::int64_t>(0, span.end_ns - std::max(reached_ns, span.begin_ns));
    reached_ns = std::max(reached_ns, span.end_ns);
  }
  return total_ns;
}

TEST_F(DrainTest, SpansFromBusyThreadsArriveOnceAndNeverOverlapInALane) {
  constexpr int kThreads = 3;
  constexpr int kSpansEach = 20'000;
  open(64 << 20);
  std::atomic<int> running = kThreads;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      write_random_spans(seed, kSpansEach);
      --running;
    });
  }
  while (running > 0) drain->read_events();
  finish();

  std::set<SpanId> ids;
  std::map<std::pair<ThreadId, int>, std::int64_t> lane_end_ns;
  std::map<ThreadId, std::vector<Span>> by_thread;
  for (const Span& span : spans) {
    ids.insert(span.id);
    ASSERT_EQ(span.flags, 0);
    ASSERT_LE(std::exchange(lane_end_ns[{span.thread, span.depth}], span.end_ns), span.begin_ns);
    by_thread[span.thread].push_back(span);
  }
  EXPECT_EQ(spans.size(), kThreads * kSpansEach);
  EXPECT_EQ(ids.size(), spans.size());
  for (const auto& [thread, of_thread] : by_thread) {
    std::int64_t self_ns = 0;
    for (const Span& span : of_thread) self_ns += span.self_ns;
    EXPECT_EQ(self_ns, covered_ns(of_thread));
  }
}

TEST_F(DrainTest, WithFullBuffersShownPlusDroppedIsWhatRan) {
  open(16 * BlockPool::kBlockBytes);
  write_random_spans(1, 50'000);
  drain->read_events();
  write_random_spans(2, 100);  // There is room again.
  finish();
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(spans.size() + dropped, 50'100);
  EXPECT_EQ(std::ranges::count(spans, 0, &Span::flags), spans.size());
  EXPECT_EQ(std::ranges::count(spans, ThreadId{2}, &Span::thread), 100);
}

TEST_F(DrainTest, TheCountStaysExactWhileSeveralThreadsOverrunASlowDrain) {
  constexpr int kThreads = 4;
  constexpr int kSpansEach = 40'000;
  open(8 * BlockPool::kBlockBytes);
  std::atomic<int> running = kThreads;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      write_random_spans(seed, kSpansEach);
      --running;
    });
  }
  while (running > 0) {
    if (log->dropped_spans > 0) drain->flush({.until_ns = now_ns()});
  }
  finish();
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(spans.size() + dropped, kThreads * kSpansEach);
  EXPECT_EQ(std::ranges::count(spans, 0, &Span::flags), spans.size());
}

TEST_F(DrainTest, ASpanWhoseEndFindsNoRoomStillEndsWhenItDid) {
  open(2 * BlockPool::kBlockBytes);
  const auto writer = log->add_this_thread();
  std::vector<SpanId> begun;
  while (begun.empty() || begun.back() != SpanId::None)
    begun.push_back(writer->begin_span({.sequence = -1, .kind = SpanKind::Range}, {}));
  begun.pop_back();
  Block* reserve = log->pool.take(0, Priority::Reserve);
  for (const SpanId id : begun | std::views::reverse) writer->end_span(id, {}, std::nullopt, 0);
  const std::int64_t ended_ns = now_ns();
  log->pool.give_back(reserve);
  drain->flush({.until_ns = now_ns()});
  ASSERT_EQ(spans.size(), begun.size());
  EXPECT_LE(std::ranges::max(spans, {}, &Span::end_ns).end_ns, ended_ns);
  EXPECT_EQ(std::ranges::count(spans, 0, &Span::flags), spans.size());
}

TEST_F(DrainTest, ALongOpenSpanIsAnnouncedUntilItEndsEvenWhileTheTrackerIsBusy) {
  open(1 << 20);
  const auto writer = log->add_this_thread();
  const SpanId outer = writer->begin_span({.sequence = -1, .kind = SpanKind::Range}, {});
  const SpanId inner = writer->begin_span({.sequence = -1, .kind = SpanKind::Operator}, {});
  std::this_thread::sleep_for(std::chrono::nanoseconds(kLongOpenNs));
  drain->flush_spans();
  ASSERT_EQ(open_spans.size(), 2U);
  EXPECT_TRUE(open_spans[0].id == outer && open_spans[1].id == inner && spans.empty());
  EXPECT_GE(open_spans[1].self_ns, kLongOpenNs);
  EXPECT_EQ(open_spans[0].self_ns + open_spans[1].self_ns, open_spans[0].duration_ns());

  writer->end_span(inner, {}, std::nullopt, 0);
  drain->flush_spans();
  EXPECT_TRUE(open_spans.size() == 1 && open_spans[0].id == outer);
  EXPECT_TRUE(spans.size() == 1 && spans[0].id == inner);
  finish();
  EXPECT_TRUE(open_spans.empty());
}

TEST_F(DrainTest, DetailThatThePublisherRefusesIsCounted) {
  open(64 << 20);
  disk_is_stuck = true;
  write_random_spans(1, 10'000);
  finish();
  EXPECT_EQ(dropped, 10'000);
}

TEST_F(DrainTest, ANodeOnAnotherThreadIsLinkedToTheLastOperatorWithItsNumber) {
  open(1 << 20);
  const auto backward = log->add_this_thread();  // First, so that the order of threads is not that of time.
  const auto forward = log->add_this_thread();
  const auto write = [](ThreadWriter& writer, SpanKind kind) {
    const SpanId id = writer.begin_span({.sequence = 4, .forward_thread = 7, .kind = kind}, {});
    writer.end_span(id, {}, std::nullopt, 0);
    return id;
  };
  const SpanId call = forward->begin_span({.module = ModuleId{3}, .kind = SpanKind::ModuleForward}, {});
  write(*forward, SpanKind::Operator);
  const SpanId creator = write(*forward, SpanKind::Operator);
  forward->end_span(call, {}, std::nullopt, 0);
  const SpanId node = write(*backward, SpanKind::BackwardWrapper);
  finish();

  const Span& linked = *std::ranges::find(spans, node, &Span::id);
  EXPECT_EQ(linked.forward, std::ranges::find(spans, creator, &Span::id)->ref());
  EXPECT_EQ(linked.module, ModuleId{3});
  const auto module_span = std::ranges::find(spans, SpanKind::ModuleBackward, &Span::kind);
  ASSERT_NE(module_span, spans.end());
  EXPECT_EQ(module_span->begin_ns, linked.begin_ns);
  EXPECT_EQ(module_span->end_ns, linked.end_ns);
}

}  // namespace
}  // namespace stepscope
