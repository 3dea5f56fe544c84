#include "tests/model/format/recording.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "capture/publish/run_paths.h"
#include "model/format/error.h"
#include "model/format/frame_scanner.h"

namespace stepscope {

namespace fs = std::filesystem;

void Recording::add(StreamId stream, Definitions definitions) {
  streams[stream].definitions.push_back(std::move(definitions));
}

void Recording::add(StreamId stream, Summary summary) {
  streams[stream].summaries.push_back(std::move(summary));
}

void Recording::add(StreamId stream, Detail detail) {
  const auto first_span = [](const Detail& batch) { return batch.spans.at(0).id; };
  std::vector<Detail>& details = streams[stream].details;
  const auto place = std::ranges::upper_bound(details, first_span(detail), {}, first_span);
  details.insert(place, std::move(detail));
}

const StreamRecords& Recording::only_stream() const {
  if (streams.size() != 1) throw std::logic_error(std::to_string(streams.size()) + " streams, not one");
  return streams.begin()->second;
}

bool Recording::has_stream(const StreamRecords& records) const {
  return std::ranges::any_of(streams, [&](const auto& entry) { return entry.second == records; });
}

Recording read_recording(const std::string& source, const ReadOptions& options) {
  Recording recording;
  read_source(source, recording, options);
  return recording;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

std::string read_bytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_bytes(const std::string& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<Frame> split_frames(std::string_view bytes) {
  FrameScanner scanner;
  scanner.push(bytes);
  std::vector<Frame> frames;
  while (const auto frame = scanner.next()) frames.push_back(Frame::copy_of(*frame));
  return frames;
}

std::string join_frames(const std::vector<Frame>& frames) {
  std::string bytes;
  for (const Frame& frame : frames) bytes += frame.bytes;
  return bytes;
}

Workspace::Workspace() : folder_(create_socket_folder()) { create_capture_folder(capture(), ""); }

Workspace::~Workspace() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::vector<std::string> Workspace::segments(const std::string& part) const {
  std::vector<std::string> paths;
  for (const auto& entry : fs::directory_iterator(capture())) {
    if (entry.path().filename().string().find(part) != std::string::npos) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

PublisherOptions small_options(const std::string& capture_path, const std::string& address) {
  return {.capture_path = capture_path, .address = address, .segment_bytes = 16'000, .recent_bytes = 8'000};
}

FakeTrainer::FakeTrainer(PublisherOptions options, std::uint64_t seed)
    : capture_path_(options.capture_path), random_(seed) {
  options.warn = [this](const std::string& message) {
    const std::scoped_lock lock(mutex_);
    warnings_.push_back(message);
  };
  publisher_.emplace(std::move(options));
}

void FakeTrainer::run_steps(int count, std::size_t spans_per_step) {
  for (int step = 0; step < count; ++step) {
    if (published_.summaries.size() % 4 == 0)
      publisher_->publish(published_.definitions.emplace_back(random_.definitions(1)));
    Detail detail = random_.detail(spans_per_step);
    if (publisher_->publish(detail)) published_.details.push_back(std::move(detail));
    publish(random_.summary(1));
  }
}

void FakeTrainer::finish() {
  publish({.ended = true});
  publisher_.reset();
}

bool FakeTrainer::wait_for_disk() const {
  return eventually([&] {
    Recording read;
    return error_of([&] { read_source(capture_path_, read); }).empty() && read.has_stream(published_);
  });
}

std::vector<std::string> FakeTrainer::warnings() const {
  const std::scoped_lock lock(mutex_);
  return warnings_;
}

void FakeTrainer::publish(Summary summary) {
  publisher_->publish(summary);
  summary.definition_frames = published_.definitions.size();
  summary.detail_frames = published_.details.size();
  published_.summaries.push_back(std::move(summary));
}

Follower::Follower(const std::string& source, std::function<void()> on_frame)
    : thread_([this, source, on_frame = std::move(on_frame)](std::stop_token stop) {
        const ReadOptions options{
            .follow = true,
            .stop = std::move(stop),
            .on_progress = [&](const SourceProgress& progress) { state_ = progress.state; },
            .on_frame =
                [&](const FrameView& /*frame*/) {
                  ++frames_;
                  if (on_frame) on_frame();
                }};
        error_ = error_of([&] { read_source(source, recording_, options); });
        has_returned_ = true;
      }) {}

const Recording& Follower::result() {
  if (!eventually([&] { return has_returned(); })) throw std::logic_error("still following");
  if (!error_.empty()) throw Error(error_);
  return recording_;
}

std::size_t frame_count(const StreamRecords& records) {
  return records.definitions.size() + records.summaries.size() + records.details.size();
}

}  // namespace stepscope
