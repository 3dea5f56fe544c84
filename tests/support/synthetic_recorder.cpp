#include "tests/support/synthetic_recorder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace stepscope {

void SyntheticRecorder::flush(RecordSink& sink, bool ended) {
  if (definitions_ != Definitions{}) {
    sink.add(stream_, std::exchange(definitions_, {}));
    ++definition_frames_;
  }
  if (detail_ != Detail{}) {
    sink.add(stream_, std::exchange(detail_, {}));
    ++detail_frames_;
  }
  pass(1'000);
  summary_.until_ns = now_ns_;
  summary_.ended = ended;
  summary_.definition_frames = definition_frames_;
  summary_.detail_frames = detail_frames_;
  sink.add(stream_, std::exchange(summary_, {}));
}

void SyntheticRecorder::enter_modules(const std::vector<ModuleId>& modules, SpanKind kind) {
  std::vector<Span>& stack = open_[Track::Modules];
  while (stack.size() > modules.size() ||
         (!stack.empty() && stack.back().module != modules[stack.size() - 1])) {
    close({}, {}, Track::Modules);
  }
  while (stack.size() < modules.size()) open({.kind = kind, .module = modules[stack.size()]});
}

SpanRef SyntheticRecorder::open(Span span) {
  pass(700);
  std::vector<Span>& stack = open_[track_of(span.kind)];
  span.id = SpanId{(std::uint64_t{raw(kThread)} << 40U) | ++span_count_};
  span.thread = kThread;
  span.depth = static_cast<std::uint16_t>(stack.size());
  span.begin_ns = now_ns_;
  return stack.emplace_back(span).ref();
}

void SyntheticRecorder::close(const Tensors& inputs, const Tensors& outputs, Track track) {
  pass(500);
  std::vector<Span>& stack = open_[track];
  Span span = stack.back();
  stack.pop_back();
  span.end_ns = now_ns_;
  span.self_ns += span.duration_ns();
  if (!stack.empty()) stack.back().self_ns -= span.duration_ns();
  if (!detailed_) return;
  span.input_count = static_cast<std::uint32_t>(inputs.size());
  span.output_count = static_cast<std::uint32_t>(outputs.size());
  detail_.spans.push_back(span);
  for (const Tensors* tensors : {&inputs, &outputs}) {
    std::uint16_t position = 0;
    for (TensorUse use : *tensors) {
      use.position = (use.flags & TensorUse::kInList) != 0 ? position : position++;
      detail_.tensors.push_back(use);
    }
  }
}

StringId SyntheticRecorder::text(const std::string& value) {
  if (value.empty()) return StringId::None;
  const auto [entry, is_new] =
      strings_.try_emplace(value, StringId{static_cast<std::uint32_t>(strings_.size() + 1)});
  if (is_new) definitions_.strings.push_back({entry->second, value});
  return entry->second;
}

SpecId SyntheticRecorder::spec(const Sizes& sizes, const std::string& dtype) {
  const auto [entry, is_new] =
      specs_.try_emplace({dtype, sizes}, SpecId{static_cast<std::uint32_t>(specs_.size() + 1)});
  if (!is_new) return entry->second;
  Sizes strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  definitions_.specs.push_back({entry->second, dtype, "cpu", "strided", true, sizes, strides});
  return entry->second;
}

TensorUse SyntheticRecorder::tensor(const Sizes& sizes, const std::string& dtype) {
  ++tensor_count_;
  return {.tensor = TensorId{tensor_count_},
          .storage = StorageId{tensor_count_ + 500},
          .spec = spec(sizes, dtype),
          .storage_bytes = std::reduce(sizes.begin(), sizes.end(), std::uint64_t{dtype == "i64" ? 8U : 4U},
                                       std::multiplies())};
}

TensorUse SyntheticRecorder::allocated(TensorUse use) {
  use.allocation = AllocationId{++allocation_count_};
  live_[use.allocation] = use.storage_bytes;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_ += use.storage_bytes);
  note_allocation(use, AllocationKind::Allocated);
  return use;
}

void SyntheticRecorder::release(const TensorUse& use) {
  if (live_.erase(use.allocation) == 0) return;
  live_bytes_ -= use.storage_bytes;
  note_allocation(use, AllocationKind::Freed);
}

void SyntheticRecorder::note_allocation(const TensorUse& use, AllocationKind kind) {
  if (!detailed_) return;
  const std::vector<Span>& stack = open_[Track::Operators];
  detail_.allocations.push_back(
      {now_ns_, use.allocation, use.storage_bytes, stack.empty() ? SpanId::None : stack.back().id, kind});
}

void SyntheticRecorder::start_detail() {
  mark(MarkKind::DetailOn);
  for (const auto& [id, bytes] : live_) {
    detail_.allocations.push_back({now_ns_, id, bytes, SpanId::None, AllocationKind::LiveAtDetailStart});
  }
}

void SyntheticRecorder::mark(MarkKind kind, std::uint32_t subject) {
  summary_.marks.push_back({now_ns_, kind, subject});
}
void SyntheticRecorder::scalar(ScalarKind kind, double value, const std::string& name) {
  summary_.scalars.push_back({now_ns_, kind, text(name), value});
}

double SyntheticRecorder::noise() { return 0.8 + (0.4 * static_cast<double>(random_() % 1000) / 1000); }

void SyntheticRecorder::pass(std::int64_t about_ns) {
  now_ns_ += std::llround(static_cast<double>(about_ns) * noise());
}

void SyntheticRecorder::note_live_bytes() {
  scalar(ScalarKind::LiveBytes, static_cast<double>(live_bytes_));
  scalar(ScalarKind::PeakBytes, static_cast<double>(std::exchange(peak_bytes_, live_bytes_)));
}

}  // namespace stepscope
