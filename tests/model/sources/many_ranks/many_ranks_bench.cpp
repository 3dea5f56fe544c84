// What following a job of many ranks costs the viewer: with the detail of four in view, beside that of all.
// Usage: many_ranks_bench [RANKS [STEPS]]
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <future>
#include <stdexcept>

#include "tests/model/sources/many_ranks/served_job.h"

namespace stepscope {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kStepTime{250};
constexpr int kLayers = 32;
constexpr int kOperatorsPerLayer = 15;

struct Cost {
  double core_share = 0;
  double median_lag_ms = 0;
  double worst_lag_ms = 0;
  double peak_mib = 0;
  double steps_per_s = 0;
};

// The lag of a step is from when the last rank has published it until a snapshot has it from all.
Cost follow(int ranks, int steps, bool takes_all) {
  const ServedJob job({.ranks = ranks,
                       .layers = kLayers,
                       .operators_per_layer = kOperatorsPerLayer,
                       .ranks_per_host = 8,
                       .detailed_steps = steps + 1});
  JobViewer viewer(job.address(), takes_all);
  const auto await_steps = [&](int count) {
    while (viewer.steps_of_all(ranks) < count) {
      if (!viewer.error().empty()) throw std::runtime_error(viewer.error());
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return Clock::now();
  };
  job.run_step();
  await_steps(1);
  viewer.bring_into_view({0, 1, 2, 3});

  const Clock::time_point began = Clock::now();
  const std::clock_t cpu_before = std::clock();
  auto published = std::async(std::launch::async, [&] {
    std::vector<Clock::time_point> times;
    for (int step = 0; step < steps; ++step) {
      job.run_step();
      times.push_back(Clock::now());
      std::this_thread::sleep_until(began + ((step + 1) * kStepTime));
    }
    return times;
  });
  std::vector<Clock::time_point> shown;
  shown.reserve(steps);
  for (int step = 0; step < steps; ++step) shown.push_back(await_steps(step + 2));
  std::vector<double> lags_ms;
  for (const Clock::time_point time : published.get())
    lags_ms.push_back(std::chrono::duration<double, std::milli>(shown[lags_ms.size()] - time).count());
  std::ranges::sort(lags_ms);

  const double wall_s = std::chrono::duration<double>(Clock::now() - began).count();
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return {static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC / wall_s,
          lags_ms[lags_ms.size() / 2], lags_ms.back(), static_cast<double>(usage.ru_maxrss) / 1024,
          steps / wall_s};
}

// In a process of its own, so that the peak of its memory is its own.
Cost measure(int ranks, int steps, bool takes_all) {
  std::array<int, 2> ends{};
  const pid_t pid = ::pipe(ends.data()) == 0 ? ::fork() : -1;
  if (pid == 0) {
    const Cost cost = follow(ranks, steps, takes_all);
    ::_exit(::write(ends[1], &cost, sizeof cost) == sizeof cost ? 0 : 1);
  }
  ::close(ends[1]);
  Cost cost;
  if (pid < 0 || ::read(ends[0], &cost, sizeof cost) != sizeof cost)
    throw std::runtime_error("the viewer failed");
  ::waitpid(pid, nullptr, 0);
  ::close(ends[0]);
  return cost;
}

void print(const char* name, const Cost& cost) {
  fmt::print(
      "  {:<22} {:>5.1f}% of a core, lag {:>4.0f} ms (worst {:>4.0f}), peak {:>5.0f} MiB, at {:.1f} steps a "
      "second\n",
      name, 100 * cost.core_share, cost.median_lag_ms, cost.worst_lag_ms, cost.peak_mib, cost.steps_per_s);
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) try {
  using namespace stepscope;
  const auto argument = [&](int index, int usual) {
    const int value = index < argc ? static_cast<int>(std::strtol(argv[index], nullptr, 10)) : 0;
    return value > 0 ? value : usual;
  };
  const int ranks = argument(1, 256);
  const int steps = argument(2, 40);
  if (!ServedJob::has_descriptors_for(ranks)) {
    fmt::print("Not measured: the hard limit on open files is too low for {} ranks.\n", ranks);
    return 0;
  }
  const Cost in_view = measure(ranks, steps, /*takes_all=*/false);
  const Cost all = measure(ranks, steps, /*takes_all=*/true);
  fmt::print("One viewer of {} ranks, {} detailed steps of {} spans and {} collectives:\n", ranks, steps,
             kLayers * ((2 * kOperatorsPerLayer) + 2), kLayers);
  print("detail of 4 in view", in_view);
  print("all detail", all);
  fmt::print("  ratio: {:.2f} of the CPU time, {:.2f} of the memory\n",
             (in_view.core_share / in_view.steps_per_s) / (all.core_share / all.steps_per_s),
             in_view.peak_mib / all.peak_mib);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
