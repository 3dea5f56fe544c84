#include "model/export/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "model/format/capture_layout.h"
#include "model/format/error.h"
#include "model/format/file_descriptor.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const std::string& path, int error_number) {
  if (error_number == EEXIST) throw Error(path + " already exists; choose another name, or remove it first");
  throw Error("cannot write " + path + ": " + errno_text(error_number) + "; choose another place");
}

// Checks and renames in one step, so that a file which appeared meanwhile is safe too.
int rename_unless_present(const char* from, const char* to) {
  if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL && errno != ENOSYS) return -1;
  // Network file systems lack that call. Claiming the name first works everywhere.
  if (!FileDescriptor(::open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) return -1;
  return std::rename(from, to);
}

std::string path_of_open_file(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

// A file without a name vanishes even when the process is killed. Null where the system has no such files.
std::FILE* open_unnamed_beside(const std::string& path) {
  const int descriptor =
      ::open(fs::path(path).replace_filename(".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return nullptr;
  std::FILE* const file =
      ::access(path_of_open_file(descriptor).c_str(), F_OK) == 0 ? ::fdopen(descriptor, "wb") : nullptr;
  if (!file) ::close(descriptor);
  return file;
}

}  // namespace

OutputFile::OutputFile(std::string path, Overwrite overwrite)
    : path_(std::move(path)), overwrite_(overwrite) {
  std::error_code ignored;
  if (fs::exists(fs::symlink_status(path_, ignored))) {
    if (overwrite_ == Overwrite::Refuse) fail(path_, EEXIST);
    const fs::file_status target = fs::status(path_, ignored);
    if (fs::exists(target) && !fs::is_regular_file(target)) {
      throw Error("cannot replace " + path_ + ": it is not a plain file; choose another name");
    }
  }
  temporary_path_ = fs::path(path_).replace_filename(".stepscope-" + to_hex(random_stream_id()) + ".part");
  file_ = open_unnamed_beside(path_);
  is_unnamed_ = file_ != nullptr;
  if (!file_) file_ = std::fopen(temporary_path_.c_str(), "wbxe");
  if (!file_) fail(path_, errno);
}

OutputFile::~OutputFile() {
  if (file_) std::fclose(file_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

// A file system without permissions refuses, and still holds the file.
void OutputFile::make_private() { ::fchmod(::fileno(file_), S_IRUSR | S_IWUSR); }

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail(path_, errno);
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0 || ::fsync(::fileno(file_)) != 0) fail(path_, errno);
  if (is_unnamed_ && ::linkat(AT_FDCWD, path_of_open_file(::fileno(file_)).c_str(), AT_FDCWD,
                              temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail(path_, errno);
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail(path_, errno);
  const int result = overwrite_ == Overwrite::Replace
                         ? std::rename(temporary_path_.c_str(), path_.c_str())
                         : rename_unless_present(temporary_path_.c_str(), path_.c_str());
  if (result != 0) fail(path_, errno);
  temporary_path_.clear();
}

}  // namespace stepscope
