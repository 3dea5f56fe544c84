// Reads the frames of one file in order. The file may still be growing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/format/file_descriptor.h"
#include "model/format/frame_scanner.h"

namespace stepscope {

// Members throw Error if the file cannot be read.
class FrameFile {
 public:
  explicit FrameFile(std::string path);

  // The next frame among the bytes read so far; valid until read_more().
  std::optional<FrameView> next_buffered() { return scanner_.next(); }
  // Reads one block. False at the end, which for a file that its writer still holds is only the end so far.
  bool read_more();
  // The two above in a loop.
  std::optional<FrameView> next();

  std::uint64_t bytes_read() const { return bytes_read_; }
  bool has_partial_frame() const { return scanner_.has_partial_frame(); }
  ScanDamage damage() const { return scanner_.damage(); }

 private:
  bool read_block();

  std::string path_;
  FileDescriptor file_;
  FrameScanner scanner_;
  std::string block_;
  std::uint64_t bytes_read_ = 0;
};

// Tells readers, for as long as the descriptor is open, that half a frame at the end is not damage.
void mark_as_being_written(const FileDescriptor& file);
bool is_being_written(const std::string& path);

}  // namespace stepscope
