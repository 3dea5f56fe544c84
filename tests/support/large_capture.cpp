#include "tests/support/large_capture.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <utility>
#include <vector>

#include "tests/support/synthetic_run.h"

namespace stepscope {
namespace {

constexpr int kInnerOperators = 3;  // Real operators call others, which synthetic ones do not.
constexpr int kWarmUpSteps = 3;

template <typename Record>
void append(std::vector<Record>& all, const std::vector<Record>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

// Gathers steps into one frame of each kind.
struct Stretch final : RecordSink {
  void add(StreamId /*stream*/, Definitions more) override { definitions.push_back(std::move(more)); }
  void add(Repair /*repair*/) override {}

  void add(StreamId /*stream*/, Summary more) override {
    for (GradientReading& reading : more.gradients) {
      for (GradientRow& row : reading.rows) row.histogram = {};
    }
    summary.until_ns = more.until_ns;
    append(summary.marks, more.marks);
    append(summary.gradients, more.gradients);
    append(summary.scalars, more.scalars);
    append(summary.bindings, more.bindings);
  }

  void add(StreamId /*stream*/, Detail more) override {
    auto tensors = more.tensors.begin();
    std::int64_t last_end_ns = 0;
    for (Span span : more.spans) {
      const std::vector<TensorUse> its(tensors, tensors + span.input_count + span.output_count);
      tensors += std::ssize(its);
      if (span.kind == SpanKind::Operator && std::exchange(last_end_ns, span.end_ns) < span.begin_ns)
        add_inner_operators(span, its);
      if (track_of(span.kind) == Track::Operators) last_end_ns = span.end_ns;
      detail.spans.push_back(span);
      append(detail.tensors, its);
    }
    append(detail.allocations, more.allocations);
  }

  void add_inner_operators(Span& outer, const std::vector<TensorUse>& tensors) {
    const std::int64_t margin_ns = outer.duration_ns() / (4 * kInnerOperators);
    for (int level = kInnerOperators; level > 0; --level) {
      Span& inner = detail.spans.emplace_back(outer);
      inner.id = SpanId{raw(outer.id) + (static_cast<std::uint64_t>(level) << 36U)};
      inner.depth += level;
      inner.begin_ns += level * margin_ns;
      inner.end_ns -= level * margin_ns;
      inner.self_ns = level == kInnerOperators ? inner.duration_ns() : 2 * margin_ns;
      inner.flags = 0;
      append(detail.tensors, tensors);
    }
    outer.self_ns = 2 * margin_ns;
  }

  std::vector<Definitions> definitions;
  Summary summary;
  Detail detail;
};

// Moves the IDs that each stretch makes anew, and leaves those of the model's own tensors.
template <typename Id>
struct Renumbering {
  std::uint64_t first_moved = 0;
  std::uint64_t distance = 0;

  void move(Id& id) const {
    if (raw(id) >= first_moved) id = Id{raw(id) + distance};
  }
};

template <typename Id>
std::uint64_t highest(const Detail& detail, Id TensorUse::* id) {
  return raw(std::ranges::max(detail.tensors, {}, id).*id);
}

template <typename Id>
Renumbering<Id> renumbering(Id TensorUse::* id, const Detail& first, const Detail& before,
                            const Detail& stretch) {
  return {highest(first, id) + 1, highest(stretch, id) - highest(before, id)};
}

}  // namespace

class LargeCapture::Impl {
 public:
  Impl(PublisherOptions publisher, const LargeCaptureOptions& options)
      : options_(options), publisher_(std::move(publisher)) {
    SyntheticRun run(
        {.blocks = options.blocks, .detailed_steps = INT64_MAX, .spike_step = -1, .nan_step = -1});
    Stretch first;
    Stretch before;
    run.add_steps(first, kWarmUpSteps);
    run.add_steps(before, options.steps_in_frame);
    run.add_steps(stretch_, options.steps_in_frame);
    publish(first);
    publish(before);
    duration_ns_ = stretch_.summary.until_ns - before.summary.until_ns;
    tensors_ = renumbering(&TensorUse::tensor, first.detail, before.detail, stretch_.detail);
    storages_ = renumbering(&TensorUse::storage, first.detail, before.detail, stretch_.detail);
    allocations_ = renumbering(&TensorUse::allocation, first.detail, before.detail, stretch_.detail);
  }

  ~Impl() {
    publisher_.publish(Summary{.until_ns = until_ns_,
                               .ended = true,
                               .marks = {{until_ns_, MarkKind::DetailOff}, {until_ns_, MarkKind::Stopped}}});
  }

  void write_until(std::uint64_t spans) {
    for (; spans_ < spans; move_on()) publish(stretch_);
  }

 private:
  void publish(Stretch& stretch) {
    for (const Definitions& definitions : std::exchange(stretch.definitions, {}))
      publisher_.publish(definitions);
    std::vector<AllocationEvent> events;
    if (options_.frames_in_listing > 0 && frames_++ % options_.frames_in_listing == 0) {
      for (const auto& [id, bytes] : alive_)
        events.push_back({until_ns_, id, bytes, SpanId::None, AllocationKind::LiveAtDetailStart});
    }
    append(events, stretch.detail.allocations);
    for (const AllocationEvent& event : stretch.detail.allocations)
      event.kind == AllocationKind::Freed ? void(alive_.erase(event.id))
                                          : void(alive_[event.id] = event.bytes);
    events.swap(stretch.detail.allocations);
    while (!publisher_.publish(stretch.detail)) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    events.swap(stretch.detail.allocations);
    publisher_.publish(stretch.summary);
    until_ns_ = stretch.summary.until_ns;
    spans_ += stretch.detail.spans.size();
  }

  void move_on() {
    Detail& detail = stretch_.detail;
    Summary& summary = stretch_.summary;
    const Renumbering<SpanId> span_ids{1, detail.spans.size()};
    const auto move_tensor = [&](auto& use) {
      tensors_.move(use.tensor);
      storages_.move(use.storage);
      allocations_.move(use.allocation);
    };
    for (Span& span : detail.spans) {
      span_ids.move(span.id);
      span_ids.move(span.forward.id);
      span.begin_ns += duration_ns_;
      span.end_ns += duration_ns_;
      if (span.forward) span.forward.begin_ns += duration_ns_;
    }
    std::ranges::for_each(detail.tensors, move_tensor);
    std::ranges::for_each(summary.bindings, move_tensor);
    for (AllocationEvent& event : detail.allocations) {
      allocations_.move(event.id);
      span_ids.move(event.span);
    }
    const auto delay = [&](auto&... lists) {
      (std::ranges::for_each(lists, [&](auto& record) { record.time_ns += duration_ns_; }), ...);
    };
    delay(detail.allocations, summary.marks, summary.gradients, summary.scalars, summary.bindings);
    summary.until_ns += duration_ns_;
  }

  LargeCaptureOptions options_;
  Publisher publisher_;
  Stretch stretch_;
  std::int64_t duration_ns_ = 0;
  Renumbering<TensorId> tensors_;
  Renumbering<StorageId> storages_;
  Renumbering<AllocationId> allocations_;
  std::map<AllocationId, std::uint64_t> alive_;
  std::int64_t until_ns_ = 0;
  std::uint64_t frames_ = 0;
  std::uint64_t spans_ = 0;
};

LargeCapture::LargeCapture(PublisherOptions publisher, const LargeCaptureOptions& options)
    : impl_(std::make_unique<Impl>(std::move(publisher), options)) {}
LargeCapture::~LargeCapture() = default;
void LargeCapture::write_until(std::uint64_t spans) { impl_->write_until(spans); }

PublisherOptions finely_paged(const std::string& capture_path, const std::string& address) {
  PublisherOptions options{.capture_path = capture_path, .address = address};
  options.segment_bytes = 60'000;
  options.recent_bytes = 8'000;
  options.page_bytes = std::size_t{128} << 10;
  return options;
}

}  // namespace stepscope
