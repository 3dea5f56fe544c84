#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/doctor_checks.h"
#include "app/cli/installation.h"
#include "app/cli/load.h"
#include "app/cli/run/process.h"
#include "app/cli/viewer_program.h"
#include "model/analysis/printable.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kPatienceSeconds = 600;

fs::path make_folder() {
  std::error_code ignored;
  std::string path = fs::temp_directory_path(ignored) / "stepscope-doctor-XXXXXX";
  if (mkdtemp(path.data()) != nullptr) return path;
  throw Error("cannot create " + path + ": " + errno_text() + "; set TMPDIR to a folder that you can write");
}

std::string last_line_of(const fs::path& path) {
  std::string last;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) last = line;
  }
  return last;
}

class Doctor {
 public:
  int examine() {
    check_display();
    if (check_torch() && check(kCpuCheck) && check_cuda()) check_gpu();
    if (failures_ > 0) {
      throw Error(fmt::format("{} {} failed; the captures and Python's output are in {}", failures_,
                              failures_ == 1 ? "check" : "checks", folder_.string()));
    }
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
    return 0;
  }

 private:
  static void say(const char* verdict, const char* title, const std::string& text) {
    print_output(fmt::format("{:<7} {:<15} {}\n", verdict, title, printable(text)));
  }

  bool fail(const char* title, const std::string& text) {
    say("FAILED", title, text);
    ++failures_;
    return false;
  }

  static void check_display() {
    try {
      const std::string viewer = viewer_path();
      if (has_display()) return say("ok", "display", "one is set, and the viewer is " + viewer);
      say("note", "display",
          "none is set; runs are recorded, and `report` and `screenshot` work without one");
    } catch (const Error& error) {
      say("note", "display", error.what());
    }
  }

  // Returns how it failed, or nothing.
  std::string run_python(const std::string& part) {
    const fs::path log = folder_ / (part + ".log");
    const pid_t parent = getpid();
    const pid_t child =
        start_process({*find_python(), "-m", "stepscope._doctor", part, folder_.string()},
                      {{"PYTHONPATH", *python_path()}, {"STEPSCOPE_CAPTURE", ""}}, [&] {
                        die_with_parent(parent);
                        alarm(kPatienceSeconds);
                        dup2(STDERR_FILENO, STDOUT_FILENO);  // Where Python says that it is compiling.
                        dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
                      });
    int status = -1;
    waitpid(child, &status, 0);
    facts_ = nlohmann::json::parse(std::ifstream(folder_ / "facts.json"), nullptr, false);
    if (!facts_.is_object()) facts_ = nlohmann::json::object();
    return status == 0 ? "" : "Python ended with " + describe_exit(status) + ": " + last_line_of(log);
  }

  bool check_torch() {
    if (!python_path()) {
      say("note", "torch", kNoPythonPackage);
      return false;
    }
    if (!find_python())
      return fail("torch", "there is no python on PATH; activate the environment that has torch");
    const std::string failure = run_python("main");
    if (!facts_.contains("torch")) {
      return fail("torch", failure + "; activate the environment that has torch and Stepscope");
    }
    const std::string cuda = facts_.value("cuda", "");
    say("ok", "torch",
        fmt::format("{} {}, in {}", facts_.value("torch", ""),
                    cuda.empty() ? "without CUDA" : "with CUDA " + cuda, facts_.value("python", "")));
    if (facts_.contains("build_error")) return fail("capture", facts_["build_error"]);
    if (facts_.contains("limits")) say("note", "Python", facts_["limits"]);
    if (!failure.empty()) fail("workloads", failure);
    return true;
  }

  // Whether there is a GPU to test.
  bool check_cuda() const {
    const bool has_gpu = facts_.value("has_gpu", false);
    if (!has_gpu && facts_.value("cuda", "").empty()) {
      say("note", "CUPTI", "not used, since this torch has no CUDA");
      return false;
    }
    if (facts_.contains("cuda_error")) say("note", "CUDA", facts_["cuda_error"]);
    const char* chosen = std::getenv("STEPSCOPE_CUPTI");
    const std::string loaded = facts_.value("cupti", "");
    if (chosen != nullptr && *chosen != '\0') {
      say("note", "CUPTI", std::string("STEPSCOPE_CUPTI is set to ") + chosen);
    } else if (loaded.empty()) {
      say("note", "CUPTI", "torch has not loaded it, so it is looked for beside torch once CUDA is in use");
    } else {
      say("ok", "CUPTI", "torch's copy is " + loaded);
    }
    if (!has_gpu) say("note", "GPU", "torch finds none, or no driver for it, so GPU capture was not tested");
    return has_gpu;
  }

  void check_gpu() {
    if (!check(kGpuChecks.front())) return;
    if (const std::string failure = run_python("hand-over"); !failure.empty()) fail("workloads", failure);
    for (const CaptureCheck& each : kGpuChecks.subspan(1)) check(each);
  }

  bool check(const CaptureCheck& wanted) {
    const std::string capture = folder_ / (std::string(wanted.capture) + ".stepscope");
    std::string found;
    try {
      if (!fs::exists(capture)) throw Error("its workload did not run");
      const SnapshotPtr snapshot = load_sources({&capture, 1});
      if (snapshot->processes.empty()) throw Error("nothing was recorded");
      found = wanted.run(*snapshot->processes.front(), facts_);
    } catch (const nlohmann::json::exception&) {
      return fail(wanted.title, "its workload did not finish");
    } catch (const Error& error) {
      return fail(wanted.title, error.what());
    }
    say("ok", wanted.title, found);
    return true;
  }

  const fs::path folder_ = make_folder();
  nlohmann::json facts_;
  int failures_ = 0;
};

}  // namespace

int doctor_command() { return Doctor().examine(); }

}  // namespace stepscope
