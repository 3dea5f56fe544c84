#include "model/store/span_chunk.h"

#include <algorithm>

namespace stepscope {

void SpanSummary::extend(const SpanSummary& later) {
  cell.time = hull(cell.time, later.cell.time);
  add_saturating(cell.busy_ns, later.cell.busy_ns);
  cell.count += later.cell.count;
  cell.flags |= later.cell.flags;
  if (later.longest_ns <= longest_ns) return;
  longest_ns = later.longest_ns;
  cell.kind = later.cell.kind;
  cell.name = later.cell.name;
  cell.module = later.cell.module;
}

CellCollector::CellCollector(TimeRange range, std::int64_t pixel_ns, std::vector<LaneCell>& cells)
    : range_(range), pixel_ns_(std::clamp<std::int64_t>(pixel_ns, 1, kAllTime.end_ns)), cells_(cells) {}

bool CellCollector::offer(const SpanSummary& summary) {
  ++offers_;
  const TimeRange time = summary.cell.time;
  if (!time.touches(range_)) return true;
  const bool narrow = time.duration_ns() <= pixel_ns_;
  if (!narrow && summary.cell.count > 1) return false;

  if (narrow && time.begin_ns < join_before_ns_) {
    last_.extend(summary);
    cells_.back() = last_.cell;
    return true;
  }
  last_ = summary;
  cells_.push_back(last_.cell);
  // Pixels are aligned to absolute time, so that cells keep their shape while the view pans.
  const std::int64_t into_pixel_ns = ((time.begin_ns % pixel_ns_) + pixel_ns_) % pixel_ns_;
  join_before_ns_ = narrow ? time.begin_ns - into_pixel_ns + pixel_ns_ : kAllTime.begin_ns;
  return true;
}

SpanChunk::SpanChunk(std::span<const SpanView> spans)
    : thread_(spans.front().span.thread), depth_(spans.front().span.depth) {
  times_.reserve(spans.size());
  labels_.reserve(spans.size());
  rest_.reserve(spans.size());
  std::size_t most_tensors = 0;
  for (const SpanView& view : spans) most_tensors += view.inputs.size() + view.outputs.size();
  extras_.reserve(spans.size());
  tensors_.reserve(most_tensors);
  RecentExtras recent{};
  for (const SpanView& view : spans) {
    const Span& span = view.span;
    times_.push_back({span.begin_ns, span.end_ns});
    labels_.push_back({span.name, span.module, span.kind, span.flags, extra_for(view, recent)});
    rest_.push_back({span.id, span.self_ns});
  }
  extras_.shrink_to_fit();
  links_.shrink_to_fit();
  tensors_.shrink_to_fit();
  if (std::ranges::any_of(spans, &SpanView::launch)) {
    launches_.reserve(spans.size());
    for (const SpanView& view : spans) launches_.push_back(view.launch ? *view.launch : Launch{});
  }
  summarise();
}

bool SpanChunk::has_same_tensors(const Extra& extra, const SpanView& view) const {
  if (extra.input_count != view.inputs.size() || extra.output_count != view.outputs.size()) return false;
  const auto inputs = tensors_.begin() + extra.first_tensor;
  return std::equal(view.inputs.begin(), view.inputs.end(), inputs) &&
         std::equal(view.outputs.begin(), view.outputs.end(), inputs + extra.input_count);
}

std::uint16_t SpanChunk::extra_for(const SpanView& view, RecentExtras& recent) {
  const Span& span = view.span;
  const bool has_link = span.forward || span.parameter != ParameterId::None;
  std::uint64_t hash = raw(span.schema) + (31 * raw(span.source));
  for (const TensorUse& use : view.inputs) hash = (hash * 131) + raw(use.spec) + raw(use.tensor);
  std::uint16_t& similar = recent[hash % recent.size()];
  const Extra* known = extras_.empty() ? nullptr : &extras_[similar];
  const bool shares_tensors = known != nullptr && has_same_tensors(*known, view);
  if (shares_tensors && !has_link && known->link == 0 && known->schema == span.schema &&
      known->source == span.source && known->true_arguments == span.true_arguments) {
    return similar;
  }

  if (has_link) links_.push_back({span.forward, span.parameter});
  extras_.push_back({span.schema, span.source, span.true_arguments,
                     static_cast<std::uint32_t>(view.inputs.size()),
                     static_cast<std::uint32_t>(view.outputs.size()),
                     shares_tensors ? known->first_tensor : static_cast<std::uint32_t>(tensors_.size()),
                     has_link ? static_cast<std::uint32_t>(links_.size()) : 0});
  if (!shares_tensors) {
    for (const TensorUse& use : view.inputs) tensors_.push_back(use);
    for (const TensorUse& use : view.outputs) tensors_.push_back(use);
  }
  const auto added = static_cast<std::uint16_t>(extras_.size() - 1);
  if (!has_link || !shares_tensors) similar = added;
  return added;
}

void SpanChunk::summarise() {
  do {
    const std::size_t below = levels_.size();
    const std::size_t count = level_size(below);
    std::vector<SpanSummary> level;
    level.reserve((count + kLaneFanOut - 1) / kLaneFanOut);
    for (std::size_t index = 0; index < count; ++index) {
      if (index % kLaneFanOut == 0) {
        level.push_back(summary_at(below, index));
      } else {
        level.back().extend(summary_at(below, index));
      }
    }
    levels_.push_back(std::move(level));
  } while (levels_.back().size() > 1);
}

SpanSummary SpanChunk::summary_at(std::size_t level, std::size_t index) const {
  if (level > 0) return levels_[level - 1][index];
  const TimeRange time = times_[index];
  const Label& label = labels_[index];
  return {{time, time.duration_ns(), 1, label.flags, label.kind, label.name, label.module},
          time.duration_ns()};
}

void SpanChunk::collect(CellCollector& collector, std::size_t level, std::size_t index) const {
  if (collector.offer(summary_at(level, index))) return;
  const std::size_t end = std::min((index + 1) * kLaneFanOut, level_size(level - 1));
  for (std::size_t child = index * kLaneFanOut; child < end; ++child) collect(collector, level - 1, child);
}

SpanView SpanChunk::operator[](std::size_t row) const {
  const Label& label = labels_[row];
  const Extra& extra = extras_[label.extra];
  const BackwardLink link = extra.link != 0 ? links_[extra.link - 1] : BackwardLink{};
  const TensorUse* inputs = tensors_.data() + extra.first_tensor;
  return {{.id = rest_[row].id,
           .begin_ns = times_[row].begin_ns,
           .end_ns = times_[row].end_ns,
           .self_ns = rest_[row].self_ns,
           .thread = thread_,
           .depth = depth_,
           .kind = label.kind,
           .flags = label.flags,
           .name = label.name,
           .schema = extra.schema,
           .source = extra.source,
           .module = label.module,
           .parameter = link.parameter,
           .forward = link.forward,
           .input_count = extra.input_count,
           .output_count = extra.output_count,
           .true_arguments = extra.true_arguments},
          {inputs, extra.input_count},
          {inputs + extra.input_count, extra.output_count},
          has_launch(label.kind) && !launches_.empty() ? &launches_[row] : nullptr};
}

std::size_t SpanChunk::memory_bytes() const {
  const auto bytes_of = [](const auto&... columns) {
    return ((columns.capacity() * sizeof columns[0]) + ...);
  };
  std::size_t bytes = bytes_of(times_, labels_, rest_, extras_, links_, tensors_, launches_, levels_);
  for (const auto& level : levels_) bytes += bytes_of(level);
  return bytes;
}

std::size_t SpanChunk::first_row_from(std::int64_t begin_ns) const {
  return std::ranges::lower_bound(times_, begin_ns, {}, &TimeRange::begin_ns) - times_.begin();
}

}  // namespace stepscope
