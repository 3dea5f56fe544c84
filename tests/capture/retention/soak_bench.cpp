// Seven simulated days under small limits, with the trainer and a live viewer in processes of their own.
// usage: soak_bench [STEPS [MAX_SIZE]]
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>

#include "model/format/size_limit.h"
#include "model/store/store.h"
#include "tests/capture/retention/simulated_week.h"
#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kViewerBudgetBytes = std::size_t{32} << 20;  // For steps, and again for detail.

double resident_mb(pid_t process) {
  std::ifstream file("/proc/" + std::to_string(process) + "/statm");
  double pages = 0;
  file >> pages >> pages;
  return pages * static_cast<double>(getpagesize()) / 1e6;
}

double seconds_since(Clock::time_point begin) {
  return std::chrono::duration<double>(Clock::now() - begin).count();
}

bool say_verdict(const char* reader, const Snapshot& snapshot, const WeekPlan& plan) {
  const std::string fault = fault_in(snapshot, plan);
  std::printf("%s: %s\n", reader,
              fault.empty() ? "true step numbers, the spike exact at full zoom-out, the explosion found"
                            : fault.c_str());
  std::fflush(stdout);
  return fault.empty();
}

bool follow(const std::string& address, const WeekPlan& plan) {
  Store store;
  store.set_history_budget(kViewerBudgetBytes);
  store.set_detail_budget(kViewerBudgetBytes);
  read_source(address, store,
              {.follow = true, .on_progress = [&](const SourceProgress&) { store.snapshot(); }});
  return say_verdict("live viewer", *store.snapshot(), plan);
}

void train(const Workspace& space, const WeekPlan& plan, std::uint64_t max_bytes, pid_t viewer) {
  constexpr std::int64_t kLooksInDay = 100;
  const Clock::time_point begin = Clock::now();
  SimulatedWeek run(plan,
                    {.capture_path = space.capture(), .address = space.address(), .max_bytes = max_bytes});
  std::printf("day        steps  trainer MB  viewer MB  disk MB  files  seconds   (the day's highest)\n");
  for (int day = 1; day <= 7; ++day) {
    double trainer_mb = 0;
    double viewer_mb = 0;
    std::uint64_t disk_bytes = 0;
    for (std::int64_t look = ((day - 1) * kLooksInDay) + 1; look <= day * kLooksInDay; ++look) {
      run.run_until(plan.steps * look / (7 * kLooksInDay));
      trainer_mb = std::max(trainer_mb, resident_mb(getpid()));
      viewer_mb = std::max(viewer_mb, resident_mb(viewer));
      disk_bytes = std::max(disk_bytes, folder_bytes(space.capture()));
    }
    std::printf("%3d %12lld %11.1f %10.1f %8.1f %6zu %8.1f\n", day,
                static_cast<long long>(plan.steps * day / 7), trainer_mb, viewer_mb,
                static_cast<double>(disk_bytes) / 1e6, space.segments("").size(), seconds_since(begin));
    std::fflush(stdout);
  }
  run.finish();
}

int soak(std::int64_t steps, const std::string& max_size) {
  const WeekPlan plan{.steps = steps, .steps_per_frame = 200, .detail_every = 1024};
  const std::uint64_t max_bytes = parse_size_limit(max_size);
  const Workspace space;
  std::printf("soak: %lld steps in seven simulated days, --max-size %s\n", static_cast<long long>(steps),
              max_size.c_str());
  std::fflush(stdout);
  const pid_t viewer = fork();
  if (viewer < 0) return 1;
  if (viewer == 0) _exit(follow(space.address(), plan) ? 0 : 1);
  train(space, plan, max_bytes, viewer);
  int status = 0;
  waitpid(viewer, &status, 0);

  const Clock::time_point begin = Clock::now();
  Store store;
  read_source(space.capture(), store);
  const SnapshotPtr snapshot = store.snapshot();
  std::printf("opening the folder took %.2f s\n", seconds_since(begin));
  return say_verdict("folder", *snapshot, plan) && status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) {
  return stepscope::soak(argc > 1 ? std::stoll(argv[1]) : 10'000'000, argc > 2 ? argv[2] : "32MB");
}
