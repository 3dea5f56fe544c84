#include "model/store/page_content.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "model/index/summing.h"

namespace stepscope {
namespace {

constexpr Launch kNoLaunch;

std::span<const TensorUse> take(std::span<const TensorUse>& tensors, std::size_t count) {
  const auto taken = tensors.first(std::min(count, tensors.size()));
  tensors = tensors.subspan(taken.size());
  return taken;
}

struct LaneBatch {
  std::size_t count = 0;
  std::vector<SpanView> spans;
};

void add_allocations(std::vector<AllocationEvent> events, PageContent& content) {
  const auto is_on_device = [](const AllocationEvent& event) {
    return event.kind >= AllocationKind::DeviceAllocated;
  };
  std::map<std::int32_t, std::vector<AllocationEvent>> by_device;
  for (AllocationEvent event : events) {
    if (!is_on_device(event)) continue;
    event.kind = static_cast<AllocationKind>(raw(event.kind) - raw(AllocationKind::DeviceAllocated));
    by_device[event.device].push_back(event);
  }
  std::erase_if(events, is_on_device);
  content.allocations.insert(std::move(events));
  for (auto& [device, its_events] : by_device)
    content.device_allocations[device].insert(std::move(its_events));
}

}  // namespace

std::uint64_t PageContent::add(Detail&& detail, Totals* totals) {
  add_allocations(std::move(detail.allocations), *this);
  std::uint64_t refused = 0;
  ByLane<LaneBatch> batches;
  std::optional<TotalsAdder> adder;
  if (totals != nullptr) adder.emplace(*totals);
  for (const Span& span : detail.spans) ++batches.of(span).count;
  for (auto& [key, batch] : batches.all) batch.spans.reserve(batch.count);

  std::span<const TensorUse> tensors = detail.tensors;
  auto launch = detail.launches.begin();
  for (const Span& recorded : detail.spans) {
    const auto inputs = take(tensors, recorded.input_count);
    const auto outputs = take(tensors, recorded.output_count);
    if (recorded.kind > SpanKind::Other) {
      ++refused;
      continue;
    }
    const Launch* its_launch = nullptr;
    if (has_launch(recorded.kind)) its_launch = launch != detail.launches.end() ? &*launch++ : &kNoLaunch;
    Span& span = batches.of(recorded).spans.emplace_back(recorded, inputs, outputs, its_launch).span;
    clamp_times(span);
    if (adder) adder->add(span);
  }
  for (auto& [key, batch] : batches.all) {
    if (!batch.spans.empty()) lanes[key].insert(std::move(batch.spans));
  }
  return refused;
}

void join_contents(std::span<const PageContent* const> contents, Process& process) {
  std::map<LaneKey, std::vector<const Lane*>> parts;
  for (auto& [key, lane] : process.lanes) lane = {};
  for (auto& [device, log] : process.device_allocations) log = {};
  process.allocations = {};
  for (const PageContent* content : contents) {
    for (const auto& [key, lane] : content->lanes) parts[key].push_back(&lane);
    if (contents.size() == 1) {
      process.allocations = content->allocations;
      for (const auto& [device, log] : content->device_allocations) process.device_allocations[device] = log;
      continue;
    }
    process.allocations.append(content->allocations);
    for (const auto& [device, log] : content->device_allocations)
      process.device_allocations[device].append(log);
  }
  for (const auto& [key, lanes] : parts) process.lanes[key] = Lane::joined(lanes);
}

}  // namespace stepscope
