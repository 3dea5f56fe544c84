#include "model/analysis/report.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <sstream>

#include "model/analysis/printable.h"
#include "model/export/csv.h"
#include "model/store/store.h"
#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

using Json = nlohmann::json;

// Passes everything on but the details, which wait for deliver().
class DetailHolder final : public RecordSink {
 public:
  explicit DetailHolder(Store& store) : store_(store) {}
  void add(StreamId stream, Definitions definitions) override { store_.add(stream, std::move(definitions)); }
  void add(StreamId stream, Summary summary) override { store_.add(stream, std::move(summary)); }
  void add(StreamId stream, Detail detail) override { details.emplace_back(stream, std::move(detail)); }
  void add(Repair repair) override { store_.add(std::move(repair)); }
  void deliver() {
    for (const auto& [stream, detail] : details) store_.add(stream, detail);
  }

  std::vector<std::pair<StreamId, Detail>> details;

 private:
  Store& store_;
};

std::string csv_of(const Snapshot& snapshot) {
  const std::string path = testing::TempDir() + "spans-" + std::to_string(std::random_device()()) + ".csv";
  OutputFile file(path, Overwrite::Refuse);
  export_csv(snapshot, file);
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  std::remove(path.c_str());
  return text.str();
}

Json first_process(const Snapshot& snapshot) {
  return Json::parse(report_json(snapshot)).at("processes").at(0);
}

Json entry(const Json& list, const std::string& key, const std::string& value) {
  const auto has_value = [&](const Json& item) { return item.at(key) == value; };
  EXPECT_EQ(std::count_if(list.begin(), list.end(), has_value), 1) << value;
  const auto found = std::find_if(list.begin(), list.end(), has_value);
  return found != list.end() ? *found : Json();
}

TEST(Report, AProcessWithoutStepsIsSampledOnceItsDetailHasStopped) {
  constexpr std::int64_t kSecondNs = 1'000'000'000;
  for (const std::int64_t until_ns : {(2 * kSecondNs) + 1000, 5 * kSecondNs}) {
    Store store;
    store.add(StreamId{1}, Definitions{.process = ProcessInfo{.begin_ns = kSecondNs}});
    store.add(StreamId{1},
              Summary{.until_ns = until_ns,
                      .marks = {{kSecondNs, MarkKind::DetailOn}, {2 * kSecondNs, MarkKind::DetailOff}}});
    store.add(StreamId{1},
              Detail{.spans = {{.id = SpanId{1}, .begin_ns = kSecondNs, .end_ns = kSecondNs + 1}}});
    EXPECT_EQ(first_process(*store.snapshot()).at("sampled"), until_ns == 5 * kSecondNs);
  }
}

TEST(Report, HoldsWhatTheRunDid) {
  const SnapshotPtr snapshot = synthetic_snapshot(12);
  const Json process = first_process(*snapshot);
  EXPECT_EQ(process["steps"], 12);
  EXPECT_EQ(process["detailed_steps"].dump(), "[[0,5],[10,10]]");
  EXPECT_EQ(entry(process["ops"], "name", "aten::addmm")["count"], 2 * 7);
  EXPECT_EQ(entry(process["ranges"], "name", "Optimizer.step#AdamW.step")["count"], 7);
  EXPECT_EQ(entry(process["modules"], "path", "")["calls"], 7);
  EXPECT_EQ(entry(process["modules"], "path", "unused")["calls"], 0);
  EXPECT_EQ(process["optimizers"][0]["groups"][1]["betas"].dump(), "[0.9,0.999]");
  EXPECT_EQ(process["optimizers"][0]["groups"][1]["parameters"][0], "blocks.0.norm.weight");
  EXPECT_EQ(process["parameters"].size(), 8U);
  EXPECT_EQ(process["buffers"].size(), 2U);

  const Json tied = entry(process["parameters"], "path", "embed.weight");
  EXPECT_EQ(tied["aliases"], Json::array({"head.weight"}));
  EXPECT_EQ(tied["gradient"]["step"], 10);
  EXPECT_EQ(tied["gradient_norms"].size(), 12U);
  EXPECT_EQ(tied["state_tensor_ids"].size(), 2U);
  EXPECT_EQ(entry(process["parameters"], "path", "blocks.0.linear.bias")["gradient_norms"]["5"], "nan");
  const Json unused = entry(process["parameters"], "path", "unused.weight");
  EXPECT_EQ(unused["gradient_norms"], Json::object());
  EXPECT_EQ(unused["gradient_none_steps"].dump(), "[[0,11]]");
  EXPECT_TRUE(unused["gradient_tensor_id"].is_null());
  EXPECT_NE(report_text(*snapshot).find("cover steps 0-5, 10,"), std::string::npos);
}

TEST(Report, IsTheSameWhenDetailsComeLateAndShuffled) {
  const SyntheticOptions options{.ranks = 2, .detailed_steps = 50, .detail_every = 3};
  const SnapshotPtr in_order = synthetic_snapshot(70, options);
  for (const unsigned seed : {1, 2, 3}) {
    Store store;
    DetailHolder holder(store);
    SyntheticRun run(options);
    run.add_steps(holder, 70);
    run.finish(holder);
    std::ranges::shuffle(holder.details, std::mt19937(seed));
    holder.deliver();
    EXPECT_TRUE(report_json(*store.snapshot()) == report_json(*in_order));
    EXPECT_EQ(report_text(*store.snapshot()), report_text(*in_order));
    EXPECT_TRUE(csv_of(*store.snapshot()) == csv_of(*in_order));
  }
}

TEST(Report, ClaimsNoStepWhoseDetailIsMissing) {
  Store store;
  DetailHolder holder(store);
  SyntheticRun run;
  run.add_steps(holder, 6);
  run.finish(holder);
  holder.details.resize(2);
  holder.deliver();
  EXPECT_FALSE(store.snapshot()->complete);
  const Json process = first_process(*store.snapshot());
  EXPECT_EQ(process["detailed_steps"].dump(), "[]");
  EXPECT_EQ(process["partly_detailed_steps"].dump(), "[[0,1]]");
}

TEST(Report, AReplacedParameterYieldsItsPath) {
  Store store;
  SyntheticRun().add_steps(store);
  const SnapshotPtr before = store.snapshot();
  const Process& process = *before->processes[0];
  ParameterDefinition old = *process.catalog.parameter(parameter_named(process, "embed.weight"));
  ParameterDefinition replacement = old;
  replacement.id = ParameterId{99};
  old.removed = true;
  store.add(process.stream, Definitions{.parameters = {old, replacement}});

  const Json report = first_process(*store.snapshot());
  EXPECT_EQ(entry(report["parameters"], "path", "embed.weight")["id"], 99);
  EXPECT_EQ(entry(report["parameters"], "path", "embed.weight (replaced, id 1)")["removed"], true);
  EXPECT_EQ(report["optimizers"][0]["groups"][0]["parameters"][0], "embed.weight (replaced, id 1)");
}

// Records whose every field is small or extreme, with no regard for the rules of the format.
class Nonsense {
 public:
  explicit Nonsense(unsigned seed) : random_(seed) {}

  template <typename Value>
    requires std::is_arithmetic_v<Value> || std::is_enum_v<Value>
  operator Value() {
    constexpr std::array<std::int64_t, 4> kExtremes{INT64_MIN, INT64_MAX, -1, 255};
    const std::int64_t number =
        random_() % 12 == 0 ? kExtremes[random_() % 4] : static_cast<std::int64_t>(random_() % 6);
    if constexpr (std::is_floating_point_v<Value>) {
      return number == 5 ? NAN : static_cast<Value>(number) * (number == 4 ? INFINITY : 1);
    } else {
      return static_cast<Value>(number);
    }
  }

  std::string text() {
    const std::array<std::string, 5> texts{"", "=1+1", "\x1b[2J\n\"", "\xff\xc0\x80",
                                           std::string(100'000, '[') + std::string(100'000, ']')};
    return texts[random_() % 64 == 0 ? 4 : random_() % 4];
  }

  void add_to(Store& store) {
    Nonsense& any = *this;
    store.add(StreamId{1}, Definitions{.strings = {{any, text()}},
                                       .specs = {{any, text(), {}, {}, any, {any, any}}},
                                       .modules = {{any, any, text(), text(), text(), any}},
                                       .parameters = {{any, any, {{any, text()}}, any, any, any}},
                                       .optimizers = {{any, text(), text(), {{any, any}, {}}}}});
    Summary summary{.until_ns = any, .ended = any, .detail_frames = any};
    for (int i = 0; i < 8; ++i) summary.marks.push_back({any, static_cast<MarkKind>(random_() % 20), any});
    summary.gradients.push_back({any, any, any, {{any, any, {any, any, any, any, any, any, any, any, any}}}});
    summary.scalars.push_back({any, any, any, any});
    summary.hyperparameters.push_back({any, any, any, any, text()});
    summary.bindings.push_back({any, any, any, any, any, any, any, any});
    summary.drops.push_back({any, any, any, any});
    store.add(StreamId{1}, summary);
    const SpanRef forward{any, any, any};
    store.add(StreamId{1},
              Detail{{{any, any, any, any, any, any, any, any, any, any, any, any, any, forward, any, any}},
                     {{any, any, any, any, any, any}},
                     {{any, any, any, any, any}}});
  }

 private:
  std::mt19937 random_;
};

TEST(Report, NonsenseStillGivesValidOutput) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Store store;
    Nonsense nonsense(seed);
    for (int i = 0; i < 30; ++i) nonsense.add_to(store);
    const SnapshotPtr snapshot = store.snapshot();
    EXPECT_TRUE(Json::accept(report_json(*snapshot))) << seed;
    EXPECT_EQ(report_text(*snapshot).find_first_of("\x1b\xff"), std::string::npos) << seed;
    const Process& process = *snapshot->processes.at(0);
    EXPECT_EQ(std::ranges::count(csv_of(*snapshot), '\n'), 1 + process.totals.spans) << seed;
    std::int64_t reached_ns = process.time.begin_ns;
    for (const Coverage& part : process.coverage(kAllTime)) {
      EXPECT_EQ(std::exchange(reached_ns, part.time.end_ns), part.time.begin_ns) << seed;
    }
    EXPECT_EQ(reached_ns, process.time.end_ns) << seed;
  }
}

TEST(Printable, KeepsLettersAndEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("größe 層 🙂"), "größe 層 🙂");
  EXPECT_EQ(printable("a\x1b[0m\n\x7f"), R"(a\x1b[0m\x0a\x7f)");
  EXPECT_EQ(printable("\xc2\x9b|\xc0\xaf|\xed\xa0\x80|\xe5\xb1"),
            R"(\xc2\x9b|\xc0\xaf|\xed\xa0\x80|\xe5\xb1)");
}

TEST(Csv, FieldsAreQuotedAndNeverFormulas) {
  EXPECT_EQ(csv_field("aten::add_"), "aten::add_");
  EXPECT_EQ(csv_field("a-b"), "a-b");
  EXPECT_EQ(csv_field(R"(f32[2, 3] "x")"), R"("f32[2, 3] ""x""")");
  for (const std::string formula : {"=A1", "+1", "-1", "@SUM(A1)", "  =A1"})
    EXPECT_EQ(csv_field(formula), "'" + formula);
  EXPECT_EQ(csv_field("a;=1+1; @b;"), R"("a;'=1+1;' @b;")");
  EXPECT_EQ(csv_field("=F(1,2)"), R"x("'=F(1,2)")x");
  EXPECT_EQ(csv_field("\t=A1\r\n"), R"(\x09=A1\x0d\x0a)");
}

}  // namespace
}  // namespace stepscope
