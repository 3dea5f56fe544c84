#include "model/format/user_files.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "tests/model/format/recording.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

TEST(RunNotes, OnlyThisMachinesDeadRunsAreForgotten) {
  const Workspace space;
  ::setenv("XDG_STATE_HOME", space.path("state").c_str(), 1);
  const RunNote killed("/scratch/killed");
  const fs::path elsewhere = state_folder() / "runs" / "00@another-node";
  write_private_file(elsewhere, "/scratch/unseen");
  for (const auto& note : fs::directory_iterator(elsewhere.parent_path()))
    fs::last_write_time(note, fs::file_time_type::clock::now() - std::chrono::days(7));

  EXPECT_TRUE(noted_runs([](const std::string&) { return false; }).empty());
  EXPECT_EQ(noted_runs([](const std::string&) { return true; }), std::vector<std::string>{"/scratch/unseen"});
  ::unsetenv("XDG_STATE_HOME");
}

}  // namespace
}  // namespace stepscope
