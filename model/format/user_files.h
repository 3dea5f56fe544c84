// What Stepscope keeps in the user's home, where only that user can read it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

// These two follow the XDG variables, and throw Error if there is no home.
std::filesystem::path settings_folder();
std::filesystem::path state_folder();

// Creates its folder too, and replaces the file in one step. Throws Error.
void write_private_file(const std::filesystem::path& path, std::string_view text);

// Notes a capture as being recorded, so that `stepscope ssh://HOST` finds it. A failure is ignored.
class RunNote {
 public:
  explicit RunNote(const std::string& capture_path);
  ~RunNote();
  RunNote(const RunNote&) = delete;
  RunNote& operator=(const RunNote&) = delete;

 private:
  std::filesystem::path path_;
};

// The noted captures that `is_running`, sorted. The notes of the others, whose runs were killed, are removed.
std::vector<std::string> noted_runs(bool (*is_running)(const std::string& capture_path));

// Links this program from the state folder, since the PATH that ssh gives a command seldom has it.
void note_program();

}  // namespace stepscope
