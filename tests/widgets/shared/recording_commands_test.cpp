#include "widgets/shared/recording_commands.h"

#include <QTest>

#include <memory>
#include <vector>

namespace stepscope {
namespace {

void add_process(Snapshot& run, std::optional<std::int32_t> rank, std::int64_t steps) {
  constexpr std::int64_t kStepNs = 100'000'000;
  auto process = std::make_shared<Process>();
  process->stream = StreamId{run.processes.size() + 1};
  process->info.rank = rank;
  for (std::int64_t step = 0; step < steps; ++step)
    process->history.steps.push_back({.time = {step * kStepNs, (step + 1) * kStepNs}});
  run.processes.push_back(std::move(process));
}

std::vector<std::int64_t> first_steps_in_full(const Snapshot& run) {
  Session session;
  std::vector<std::int64_t> steps;
  QObject::connect(&session, &Session::command_sent, [&](StreamId /*process*/, const Command& command) {
    steps.push_back(std::get<RecordInFull>(command).first_step);
  });
  record_in_full(session, run);
  return steps;
}

}  // namespace

class RecordingCommandsTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void ranks_get_one_step_ahead_of_them_all_and_others_act_at_once() {
    Snapshot run;
    add_process(run, 0, 500);
    QCOMPARE(first_steps_in_full(run), std::vector<std::int64_t>{0});
    add_process(run, 1, 503);
    add_process(run, 2, 20);
    add_process(run, std::nullopt, 500);
    QCOMPARE(first_steps_in_full(run), (std::vector<std::int64_t>{511, 511, 0, 0}));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::RecordingCommandsTest)
#include "recording_commands_test.moc"
