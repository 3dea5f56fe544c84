#include "model/format/frame_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include "model/format/error.h"

namespace stepscope {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{256} << 10;

[[noreturn]] void fail_to_read(const std::string& path) {
  const std::string cause = errno_text();
  throw Error("cannot read " + path + ": " + cause + "; check the path and its permissions");
}

bool is_locked(const FileDescriptor& file) {
  if (::flock(file.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(file.get(), LOCK_UN);
  return false;
}

}  // namespace

void mark_as_being_written(const FileDescriptor& file) { ::flock(file.get(), LOCK_EX | LOCK_NB); }

bool is_being_written(const std::string& path) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file && is_locked(file);
}

FrameFile::FrameFile(std::string path) : path_(std::move(path)), block_(kBlockBytes, '\0') {
  file_ = FileDescriptor(::open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_) fail_to_read(path_);
}

bool FrameFile::read_more() {
  if (read_block()) return true;
  if (!scanner_.has_partial_frame() || is_locked(file_)) return false;
  // The writer may have finished the frame and left since the read above.
  if (!read_block()) scanner_.close();
  return true;
}

std::optional<FrameView> FrameFile::next() {
  do {
    if (auto frame = next_buffered()) return frame;
  } while (read_more());
  return std::nullopt;
}

bool FrameFile::read_block() {
  ssize_t count = 0;
  while ((count = ::read(file_.get(), block_.data(), block_.size())) < 0) {
    if (errno != EINTR) fail_to_read(path_);
  }
  scanner_.push({block_.data(), static_cast<std::size_t>(count)});
  bytes_read_ += count;
  return count > 0;
}

}  // namespace stepscope
