#include "model/store/lane.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <ranges>

namespace stepscope {
namespace {

using Spans = std::vector<Span>;

// Bursts of short spans, some of no length, with long spans and long gaps among them.
Spans random_spans(std::mt19937_64& random, std::uint32_t count) {
  Spans spans;
  std::int64_t now_ns = -1000;
  const auto length = [&] {
    return static_cast<std::int64_t>(random() % (random() % 500 == 0 ? 200'000 : 40));
  };
  for (std::uint32_t i = 1; i <= count; ++i) {
    Span& span = spans.emplace_back(Span{.id = SpanId{i}, .thread = ThreadId{1}, .name = StringId{i}});
    span.begin_ns = now_ns += length();
    span.end_ns = now_ns += length();
    span.flags = random() % 100 == 0 ? SpanFlags::kNonFiniteOutput : 0;
    if (i % 3 == 0) span.forward = {SpanId{i - 1}, ThreadId{2}, 7};
  }
  return spans;
}

void insert(Lane& lane, std::span<const Span> spans) {
  std::vector<SpanView> views;
  for (const Span& span : spans) views.push_back({span});
  lane.insert(std::move(views));
}

Lane shuffled_lane(std::mt19937_64& random, std::span<const Span> spans, std::size_t largest_batch) {
  std::vector<std::span<const Span>> batches;
  while (!spans.empty()) {
    batches.push_back(spans.first(std::min(spans.size(), 1 + (random() % largest_batch))));
    spans = spans.subspan(batches.back().size());
  }
  std::ranges::shuffle(batches, random);
  Lane lane;
  for (const auto batch : batches) insert(lane, batch);
  return lane;
}

Spans spans_of(const Lane& lane, TimeRange range = kAllTime, bool reversed = false) {
  Spans spans;
  (lane.*(reversed ? &Lane::for_each_reversed : &Lane::for_each))(range, [&](const SpanView& view) {
    spans.push_back(view.span);
    return true;
  });
  return spans;
}

TimeRange random_range(std::mt19937_64& random, const Spans& spans) {
  const std::size_t first = random() % spans.size();
  const std::size_t last = std::min(spans.size() - 1, first + (random() % (1U << (random() % 15))));
  return {spans[first].begin_ns, spans[last].end_ns};
}

// Each cell must be exactly a run of consecutive spans, and the runs must hold all that touch the range.
void check_query(const Lane& lane, const Spans& spans, TimeRange range, std::int64_t pixel_ns) {
  std::vector<LaneCell> cells;
  lane.query(range, pixel_ns, cells);
  ASSERT_FALSE(cells.empty());
  std::uint64_t count = 0;
  for (const LaneCell& cell : cells) count += cell.count;
  // Spans of no length can share a begin, so the first cell is placed by its longest span too.
  const auto ends_run = [&](const Span& first) {
    const std::size_t at = &first - spans.data();
    return first.begin_ns == cells[0].time.begin_ns && at + count <= spans.size() &&
           spans[at + cells[0].count - 1].end_ns == cells[0].time.end_ns &&
           spans[at + count - 1].end_ns == cells.back().time.end_ns;
  };
  auto next = std::ranges::find_if(spans, ends_run);
  ASSERT_NE(next, spans.end());
  if (next != spans.begin()) {
    EXPECT_LT(next[-1].end_ns, range.begin_ns);
  }
  for (const LaneCell& cell : cells) {
    const std::span<const Span> run(next, cell.count);
    next += static_cast<std::ptrdiff_t>(cell.count);
    LaneCell expected{{run.front().begin_ns, run.back().end_ns}};
    for (const Span& span : run) {
      expected.busy_ns += span.duration_ns();
      expected.flags |= span.flags;
    }
    const Span& longest = *std::ranges::max_element(run, {}, &Span::duration_ns);
    ASSERT_EQ(cell.time, expected.time);
    ASSERT_EQ(cell.busy_ns, expected.busy_ns);
    ASSERT_EQ(cell.flags, expected.flags);
    ASSERT_EQ(cell.name, longest.name);
    ASSERT_TRUE(cell.count == 1 ||
                (longest.duration_ns() <= pixel_ns && cell.time.duration_ns() <= 2 * pixel_ns));
  }
  if (next != spans.end()) {
    EXPECT_GT(next->begin_ns, range.end_ns);
  }
}

void check_span_at(const Lane& lane, const Spans& spans, std::int64_t time_ns, std::int64_t tolerance_ns) {
  const auto distance = [&](const Span& span) {
    return std::max<std::int64_t>({span.begin_ns - time_ns, time_ns - span.end_ns, 0});
  };
  const std::int64_t nearest_ns = distance(std::ranges::min(spans, {}, distance));
  const auto found = lane.span_at(time_ns, tolerance_ns);
  ASSERT_EQ(found.has_value(), nearest_ns <= tolerance_ns);
  if (found) {
    EXPECT_EQ(distance(found->span), nearest_ns);
  }
}

TEST(Lane, AgreesWithBruteForceWhateverTheOrderOfInsertion) {
  std::mt19937_64 random(1);
  for (const std::size_t largest_batch : {3, 40, 700, 9000}) {
    const Spans spans = random_spans(random, 12'000);
    const Lane lane = shuffled_lane(random, spans, largest_batch);
    ASSERT_EQ(lane.span_count(), spans.size());
    ASSERT_TRUE(spans_of(lane) == spans);
    for (int round = 0; round < 25; ++round) {
      const TimeRange range = random_range(random, spans);
      Spans inside;
      std::ranges::copy_if(spans, std::back_inserter(inside), [&](const Span& span) {
        return range.begin_ns <= span.begin_ns && span.begin_ns < range.end_ns;
      });
      ASSERT_TRUE(spans_of(lane, range) == inside);
      ASSERT_TRUE(std::ranges::equal(spans_of(lane, range, true), std::views::reverse(inside)));
      check_query(lane, spans, range, 1 + (range.duration_ns() / 100));
      check_span_at(lane, spans, range.begin_ns - (round % 7), round % 5);
    }
  }
}

TEST(Lane, TakesBatchesThatInterleaveAndLeavesCopiesAsTheyWere) {
  std::mt19937_64 random(2);
  const Spans spans = random_spans(random, 20'000);
  Spans scattered = spans;
  std::ranges::shuffle(scattered, random);
  Lane lane;
  insert(lane, std::span(scattered).first(15'000));
  const Lane copy = lane;
  const Spans before = spans_of(copy);
  insert(lane, std::span(scattered).subspan(15'000));
  EXPECT_TRUE(spans_of(lane) == spans);
  EXPECT_TRUE(spans_of(copy) == before);
}

TEST(Lane, KeepsEachSpansTensorsThroughMerges) {
  Lane lane;
  for (const std::uint64_t i : {5, 1, 4, 0, 3, 2}) {
    const std::vector<TensorUse> inputs(i, {.tensor = TensorId{i}});
    const std::vector<TensorUse> outputs(i % 2, {.tensor = TensorId{100 + i}});
    lane.insert(
        {{{.id = SpanId{i}, .begin_ns = static_cast<std::int64_t>(i), .end_ns = 9}, inputs, outputs}});
  }
  ASSERT_EQ(lane.span_count(), 6U);
  lane.for_each(kAllTime, [](const SpanView& view) {
    const std::uint64_t i = raw(view.span.id);
    EXPECT_TRUE(std::ranges::equal(view.inputs, std::vector<TensorUse>(i, {.tensor = TensorId{i}})));
    EXPECT_TRUE(
        std::ranges::equal(view.outputs, std::vector<TensorUse>(i % 2, {.tensor = TensorId{100 + i}})));
    EXPECT_EQ(view.span.input_count, i);
    return true;
  });
}

TEST(Lane, SmallFramesLeaveNoPileOfChunks) {
  std::mt19937_64 random(3);
  const Spans spans = random_spans(random, 30'000);
  Lane forwards;
  Lane backwards;
  insert(backwards, std::span(spans).first(1000));
  for (std::size_t at = 0; at < spans.size(); at += 5) {
    insert(forwards, std::span(spans).subspan(at, 5));
    if (at >= 1000) insert(backwards, std::span(spans).subspan(spans.size() + 995 - at, 5));
  }
  for (const Lane& lane : {forwards, backwards, shuffled_lane(random, spans, 9)}) {
    EXPECT_EQ(lane.span_count(), spans.size());
    EXPECT_LT(lane.chunk_count(), spans.size() / 150);
  }
}

TEST(Lane, QueryWorkFollowsThePixelsNotTheSpans) {
  constexpr std::int64_t kPixels = 200;
  std::mt19937_64 random(4);
  for (const std::uint32_t count : {5'000, 50'000, 500'000}) {
    const Spans spans = random_spans(random, count);
    const Lane lane = shuffled_lane(random, spans, 2000);
    for (const std::int64_t zoom : {1, 10, 1000}) {
      const TimeRange range{0, spans.back().end_ns / zoom};
      std::vector<LaneCell> cells;
      const std::size_t work = lane.query(range, 1 + (range.duration_ns() / kPixels), cells);
      EXPECT_LE(std::ssize(cells), (2 * kPixels) + 4);
      EXPECT_LE(work, 40U * kPixels) << count << " spans, zoom " << zoom;
    }
  }
}

}  // namespace
}  // namespace stepscope
