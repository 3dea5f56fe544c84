#include "model/sources/detail_origins.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <utility>

#include "model/format/capture_layout.h"
#include "model/format/file_descriptor.h"
#include "model/format/frame_scanner.h"
#include "model/format/socket.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kBlockBytes = std::size_t{256} << 10;
constexpr FileExtent kWholeFile{0, UINT64_MAX};
constexpr std::chrono::milliseconds kPingInterval{50};
constexpr std::chrono::seconds kSilenceLimit{3};
constexpr std::chrono::seconds kRestAfterSilence{10};  // Or every page of a question would wait as long.

struct Search {
  StreamId stream{};
  const PageFacts& page;
  const std::stop_token& stop;
  std::map<std::uint64_t, Frame> found;

  bool is_over() const { return found.size() == page.frames() || stop.stop_requested(); }

  void offer(const FrameView& frame) {
    const FrameHeader& header = frame.header;
    if (header.kind == FrameKind::Detail && header.stream == stream && !header.is_newer_format() &&
        header.sequence >= page.first_sequence && header.sequence < page.end_sequence) {
      found.try_emplace(header.sequence, Frame::copy_of(frame));
    }
  }
};

void search_file(const std::string& path, FileExtent extent, Search& search) {
  const FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  FrameScanner scanner;
  std::string block(kBlockBytes, '\0');
  for (ssize_t count = 1; file && count > 0 && !search.is_over(); extent.begin_bytes += count) {
    count = ::pread(file.get(), block.data(), std::min(block.size(), extent.end_bytes - extent.begin_bytes),
                    static_cast<off_t>(extent.begin_bytes));
    count > 0 ? scanner.push({block.data(), static_cast<std::size_t>(count)}) : scanner.close();
    while (const auto frame = scanner.next()) search.offer(*frame);
  }
}

// By sequence, since the writer may have moved the frames that it keeps.
void search_folder(const fs::path& folder, Search& search) {
  std::map<std::uint64_t, std::string> segments;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    const auto name = SegmentName::parse(entry->path().filename().string());
    if (name && name->stream == search.stream && name->kind == FrameKind::Detail)
      segments[name->first_sequence] = entry->path();
  }
  auto segment = segments.upper_bound(search.page.first_sequence);
  if (segment != segments.begin()) --segment;
  for (; segment != segments.end() && segment->first < search.page.end_sequence; ++segment)
    search_file(segment->second, kWholeFile, search);
}

class FileOrigin final : public DetailOrigin {
 public:
  explicit FileOrigin(fs::path path) : path_(std::move(path)) {}

  std::map<std::uint64_t, Frame> read(StreamId stream, const PageFacts& page, FileExtent hint,
                                      const std::stop_token& stop) const override {
    Search search{stream, page, stop};
    search_file(path_, hint, search);
    if (!search.is_over()) {
      SegmentName::parse(path_.filename().string()) ? search_folder(path_.parent_path(), search)
                                                    : search_file(path_, kWholeFile, search);
    }
    return std::move(search.found);
  }

 private:
  fs::path path_;
};

class LiveOrigin final : public DetailOrigin {
 public:
  LiveOrigin(std::shared_ptr<ViewerContext> context, std::string address, std::string folder)
      : context_(std::move(context)), address_(std::move(address)), folder_(std::move(folder)) {}

  std::map<std::uint64_t, Frame> read(StreamId stream, const PageFacts& page, FileExtent /*hint*/,
                                      const std::stop_token& stop) const override {
    Search search{stream, page, stop};
    if (!folder_.empty()) search_folder(folder_, search);
    const std::scoped_lock lock(mutex_);
    if (!search.is_over() && Clock::now() >= resting_until_ && !ask_server(search))
      resting_until_ = Clock::now() + kRestAfterSilence;
    return std::move(search.found);
  }

 private:
  // A subscription of its own, whose cursor lacks only the page. False if the server does not answer.
  bool ask_server(Search& search) const try {
    Subscribe only_the_page{.cursor = {UINT64_MAX, UINT64_MAX}};
    only_the_page.cursor.tensors.insert(0, UINT64_MAX);
    only_the_page.cursor.details.insert(0, search.page.first_sequence);
    only_the_page.cursor.details.insert(search.page.end_sequence, UINT64_MAX);
    for (const auto& [sequence, frame] : search.found) only_the_page.cursor.details.insert(sequence);

    ViewerSocket socket(*context_, address_);
    socket.send({1, kCreditWindowBytes, std::move(only_the_page)});
    std::uint64_t owed_bytes = 0;
    for (Clock::time_point heard_at = Clock::now(); !search.is_over();) {
      const auto message = socket.receive();
      const auto frame = message ? parse_frame(*message) : std::nullopt;
      if (!frame) {
        if (Clock::now() - heard_at > kSilenceLimit) return false;
        if (owed_bytes > 0) socket.send({1, std::exchange(owed_bytes, 0)});
        ViewerSocket::wait({&socket}, kPingInterval);
        continue;
      }
      heard_at = Clock::now();
      if (const auto status = decode_status(*frame)) {
        if (status->server != search.stream || !status->subscribed || status->caught_up) break;
      } else {
        owed_bytes += credit_charge(frame->header);
        search.offer(*frame);
      }
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }

  std::shared_ptr<ViewerContext> context_;
  std::string address_;
  std::string folder_;
  mutable std::mutex mutex_;
  mutable Clock::time_point resting_until_;
};

}  // namespace

std::shared_ptr<const DetailOrigin> file_origin(const std::string& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  return std::make_shared<const FileOrigin>(error ? fs::path(path) : absolute);
}

std::shared_ptr<const DetailOrigin> live_origin(std::shared_ptr<ViewerContext> context,
                                                const std::string& address, const std::string& folder) {
  return std::make_shared<const LiveOrigin>(std::move(context), address, folder);
}

}  // namespace stepscope
