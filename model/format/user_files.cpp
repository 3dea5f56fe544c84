#include "model/format/user_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"
#include "model/format/host_name.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::hours kNoteKeptFor{1};
// A run on another machine with the same home may record where this one cannot see it.
constexpr std::chrono::days kOthersNoteKeptFor{60};

std::string own_ending() { return '@' + host_name(); }

fs::path folder_from(const char* variable, const char* under_home) {
  const char* chosen = std::getenv(variable);
  if (chosen != nullptr && chosen[0] == '/') return fs::path(chosen) / "stepscope";
  const char* home = std::getenv("HOME");
  if (home != nullptr && home[0] == '/') return fs::path(home) / under_home / "stepscope";
  throw Error(std::string("there is no home folder; set HOME or ") + variable);
}

void create_private_folders(const fs::path& folder) {
  if (::mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT) return;
  create_private_folders(folder.parent_path());
  ::mkdir(folder.c_str(), S_IRWXU);
}

fs::path draft_beside(const fs::path& path) {
  return path.parent_path() / ('.' + to_hex(random_stream_id()));
}

}  // namespace

fs::path settings_folder() { return folder_from("XDG_CONFIG_HOME", ".config"); }

fs::path state_folder() { return folder_from("XDG_STATE_HOME", ".local/state"); }

void write_private_file(const fs::path& path, std::string_view text) {
  create_private_folders(path.parent_path());
  const fs::path draft = draft_beside(path);
  const FileDescriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file && ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const std::string cause = errno_text();
  ::unlink(draft.c_str());
  throw Error("cannot write " + path.string() + ": " + cause + "; check the folder's permissions and room");
}

RunNote::RunNote(const std::string& capture_path) {
  try {
    path_ = state_folder() / "runs" / (to_hex(random_stream_id()) + own_ending());
    write_private_file(path_, fs::absolute(capture_path).string());
  } catch (const std::exception&) {
    path_.clear();
  }
}

RunNote::~RunNote() {
  if (!path_.empty()) ::unlink(path_.c_str());
}

std::vector<std::string> noted_runs(bool (*is_running)(const std::string&)) {
  std::set<std::string> running;
  std::error_code error;
  for (fs::directory_iterator note(state_folder() / "runs", error), end; note != end; note.increment(error)) {
    std::ifstream file(note->path());
    const std::string capture_path(std::istreambuf_iterator<char>(file), {});
    const std::chrono::hours kept_for =
        note->path().string().ends_with(own_ending()) ? kNoteKeptFor : kOthersNoteKeptFor;
    if (is_running(capture_path)) {
      running.insert(capture_path);
    } else if (fs::file_time_type::clock::now() > note->last_write_time(error) + kept_for) {
      ::unlink(note->path().c_str());
    }
  }
  return {running.begin(), running.end()};
}

void note_program() {
  try {
    const fs::path link = state_folder() / "program";
    const fs::path program = fs::read_symlink("/proc/self/exe");
    std::error_code absent;
    if (fs::read_symlink(link, absent) == program) return;
    create_private_folders(link.parent_path());
    const fs::path draft = draft_beside(link);
    fs::create_symlink(program, draft);
    fs::rename(draft, link);
  } catch (const std::exception&) {
    return;  // ssh then looks on PATH.
  }
}

}  // namespace stepscope
