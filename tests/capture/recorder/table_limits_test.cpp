// Each table stops growing, and the capture says so once.
#include <gtest/gtest.h>

#include <set>
#include <string>
#include <thread>
#include <vector>

#include "capture/recorder/clock.h"
#include "capture/recorder/drain.h"
#include "capture/recorder/parameter_registry.h"
#include "capture/recorder/series_table.h"
#include "model/format/observation_kind.h"

namespace stepscope {
namespace {

class Limits : public testing::Test {
 protected:
  void flush() { drain_.flush({.until_ns = now_ns()}); }

  void expect_one_note(const std::string& words) {
    flush();
    ASSERT_EQ(notes_.size(), 1U);
    EXPECT_NE(notes_[0].find(words), std::string::npos) << notes_[0];
  }

  const ss_torch torch{.describe = [](const ss_tensor*, ss_tensor_view* view) { *view = {}; },
                       .requires_grad = [](const ss_tensor*) { return true; },
                       .dtype_name = [](std::uint8_t) { return "f32"; },
                       .device_name = [](std::int8_t) { return "cpu"; }};
  EventLog log{torch, ProcessInfo{}, std::size_t{64} << 20};
  ParameterRegistry registry{torch, log};
  Definitions defined;
  std::vector<Span> spans;

 private:
  template <typename Record>
  static void append(std::vector<Record>& all, const std::vector<Record>& more) {
    all.insert(all.end(), more.begin(), more.end());
  }

  std::vector<std::string> notes_;
  Drain drain_{log,
               {[this](const Definitions& more) {
                  append(defined.strings, more.strings);
                  append(defined.specs, more.specs);
                  append(defined.threads, more.threads);
                  append(defined.modules, more.modules);
                  append(defined.optimizers, more.optimizers);
                },
                [this](const Summary& summary) {
                  for (const Observation& seen : summary.observations) {
                    if (seen.kind == ObservationKind::LimitReached) notes_.push_back(seen.text);
                  }
                },
                [this](const Detail& detail) {
                  append(spans, detail.spans);
                  return true;
                }}};
};

TEST_F(Limits, NamesAndALoggedOneAfterThem) {
  const StringId first = log.definitions.intern("first");
  for (int i = 0; i < 110'000; ++i) log.definitions.intern(std::to_string(i));
  EXPECT_EQ(log.definitions.intern("first"), first);
  EXPECT_EQ(log.definitions.intern("one"), log.definitions.intern("another"));
  SeriesTable series(log.definitions);
  EXPECT_NE(series.logged("accuracy"), series.logged("recall"));
  expect_one_note("100000 names");
  EXPECT_EQ(defined.strings.size(), 100'003U);
}

TEST_F(Limits, LongNames) {
  for (int i = 0; i < 3000; ++i) log.definitions.intern(std::to_string(i) + std::string(5000, 'x'));
  expect_one_note("bytes of names");
  EXPECT_EQ(defined.strings.size(), 2049U);
}

TEST_F(Limits, Shapes) {
  for (std::int64_t size = 0; size < 101'000; ++size)
    log.definitions.intern(ss_tensor_view{.sizes = &size, .dimensions = 1, .layout = SS_STRIDED});
  expect_one_note("shapes");
  EXPECT_EQ(defined.specs.size(), 100'001U);
  EXPECT_FALSE(defined.specs.back().has_shape);
}

TEST_F(Limits, LoggedNames) {
  SeriesTable series(log.definitions);
  for (int i = 0; i < 2500; ++i) EXPECT_EQ(series.logged(std::to_string(i)) != StringId::None, i < 2000);
  EXPECT_NE(series.logged("0"), StringId::None);
  expect_one_note("logged names");
}

TEST_F(Limits, SettingsOfAGroup) {
  SeriesTable series(log.definitions);
  for (int i = 0; i < 300; ++i)
    EXPECT_EQ(series.change(OptimizerId{1}, 0, std::to_string(i), "1").has_value(), i < 200);
  EXPECT_TRUE(series.change(OptimizerId{1}, 0, "0", "2"));
  expect_one_note("settings");
}

TEST_F(Limits, ThreadsShareRowsAndLoseNoSpan) {
  constexpr std::size_t kThreads = 1200;
  for (std::size_t i = 0; i < kThreads; ++i) {
    std::thread([this] {
      const auto writer = log.add_this_thread();
      writer->end_span(writer->begin_span({.sequence = -1, .kind = SpanKind::Range}, {}), {}, std::nullopt,
                       0);
      writer->exited = true;
    }).join();
    if (i % 4 == 0) flush();
  }
  expect_one_note("threads");
  EXPECT_EQ(defined.threads.size(), 1004U);
  std::set<SpanId> ids;
  for (const Span& span : spans) ids.insert(span.id);
  EXPECT_EQ(ids.size(), kThreads);
}

TEST_F(Limits, Modules) {
  for (int i = 0; i < 101'000; ++i) registry.retire_module(registry.define_module({}), false);
  expect_one_note("100000 modules");
  EXPECT_EQ(defined.modules.size(), 100'001U);
}

TEST_F(Limits, ChangesOfAModule) {
  const ModuleId id = registry.define_module({});
  for (int i = 0; i < 60'000; ++i) registry.define_module({.id = id, .path = std::to_string(i)});
  expect_one_note("changes");
  EXPECT_EQ(defined.modules.size(), 50'003U);
}

TEST_F(Limits, Optimizers) {
  for (int i = 0; i < 11'000; ++i) registry.retire_optimizer(registry.define_optimizer({}, "SGD", ""));
  EXPECT_NE(registry.define_optimizer({}, "SGD", ""), registry.define_optimizer({}, "SGD", ""));
  expect_one_note("optimizers");
  EXPECT_EQ(raw(defined.optimizers.back().id), 10'002U);
}

TEST_F(Limits, ParametersMadeInALoopLeaveTheLastingOneFollowed) {
  const std::vector<char> objects(21'000);
  const auto slot = [&](std::uint32_t number) {
    const auto* tensor = reinterpret_cast<const ss_tensor*>(&objects[number]);
    return ss_slot{tensor, tensor, "weight", number + 1, 0, SS_PARAMETER};
  };
  for (std::uint32_t i = 1; i < objects.size(); ++i) registry.update(std::vector{slot(0), slot(i)});
  expect_one_note("parameters");
  ASSERT_EQ(registry.parameters().size(), 1U);
  EXPECT_EQ(registry.parameters()[0].id, ParameterId{1});
}

}  // namespace
}  // namespace stepscope
