// The clock, spans, tensors and allocator of one made-up process, written as the capture would write them.
#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "model/store/store.h"

namespace stepscope {

class SyntheticRecorder {
 public:
  using Sizes = std::vector<std::int64_t>;
  using Tensors = std::vector<TensorUse>;

  static constexpr std::int64_t kBeginNs = 5'000'000'000;
  static constexpr ThreadId kThread{1};

  SyntheticRecorder(StreamId stream, std::uint64_t seed) : stream_(stream), random_(seed) {}

  std::int64_t now_ns() const { return now_ns_; }
  void set_detailed(bool detailed) { detailed_ = detailed; }
  // What has been written since the last flush.
  Definitions& definitions() { return definitions_; }
  Summary& summary() { return summary_; }

  void flush(RecordSink& sink, bool ended);
  // Closes and opens module spans until exactly these are open.
  void enter_modules(const std::vector<ModuleId>& modules, SpanKind kind);
  SpanRef open(Span span);
  void close(const Tensors& inputs = {}, const Tensors& outputs = {}, Track track = Track::Operators);
  StringId text(const std::string& value);
  SpecId spec(const Sizes& sizes, const std::string& dtype = "f32");
  TensorUse tensor(const Sizes& sizes, const std::string& dtype = "f32");
  TensorUse allocated(TensorUse use);
  void release(const TensorUse& use);
  void start_detail();
  void mark(MarkKind kind, std::uint32_t subject = 0);
  void scalar(ScalarKind kind, double value, const std::string& name = {});
  // Between 0.8 and 1.2. The standard's distributions differ between libraries.
  double noise();
  void pass(std::int64_t about_ns);
  void note_live_bytes();

 private:
  void note_allocation(const TensorUse& use, AllocationKind kind);

  StreamId stream_;
  std::mt19937_64 random_;
  std::int64_t now_ns_ = kBeginNs;
  bool detailed_ = false;

  std::map<Track, std::vector<Span>> open_;
  std::map<std::string, StringId> strings_;
  std::map<std::pair<std::string, Sizes>, SpecId> specs_;
  std::uint64_t span_count_ = 0;
  std::uint64_t tensor_count_ = 0;
  std::uint64_t allocation_count_ = 0;
  std::map<AllocationId, std::uint64_t> live_;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t peak_bytes_ = 0;
  Definitions definitions_;
  Summary summary_;
  Detail detail_;
  std::uint64_t definition_frames_ = 0;
  std::uint64_t detail_frames_ = 0;
};

}  // namespace stepscope
