// One subscription to a stream that only the capture folder has. Its files may still be growing.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/format/frame_file.h"
#include "model/format/messages.h"

namespace stepscope {

class StoredStream {
 public:
  StoredStream(std::string capture_path, StreamId stream, Subscribe request);

  // The next that the cursor lacks. Empty when there is none for now.
  std::optional<Frame> next_frame();
  std::uint64_t bytes_on_disk() const { return bytes_on_disk_; }

 private:
  struct Unread {
    std::string path;
    FrameKind kind{};
  };

  void list_unread();
  std::optional<Frame> index_in_place_of(const std::string& path);
  std::optional<Frame> next_of(const Unread& file);
  bool take_if_lacking(const FrameHeader& header);

  std::string capture_path_;
  StreamId stream_;
  Subscribe request_;  // Its cursor grows with what is sent.
  bool must_list_ = true;
  std::deque<Unread> unread_;
  std::map<std::string, FrameFile> begun_;
  std::set<std::string> finished_;
  std::optional<std::uint32_t> evictions_checksum_;
  std::uint64_t bytes_on_disk_ = 0;
};

}  // namespace stepscope
