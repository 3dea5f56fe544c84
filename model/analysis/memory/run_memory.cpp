#include "model/analysis/memory/run_memory.h"

#include <algorithm>
#include <span>

#include "model/analysis/memory/bindings.h"
#include "model/analysis/memory/classify.h"

namespace stepscope {
namespace {

std::int64_t end_of(const StepMemoryPtr& step) { return step->time.end_ns; }

// Set-up is analysed together with step 0, since only that shows what its blocks are for.
std::size_t batch_size(std::span<const DetailedPart> parts) {
  return parts.size() > 1 && parts[0].step == StepMemory::kSetUp && parts[1].follows_on ? 2 : 1;
}

void add_unseen(const Catalog& catalog, const std::vector<MemoryBlock>& blocks, StepMemory& memory) {
  for (const MemoryBlock& block : blocks) {
    const std::string_view device = device_of(catalog, block.spec);
    memory.unseen_by_device[std::string(device)][block.category] += block.bytes;
    if (device == kCpuDevice) memory.unseen_cpu_blocks.push_back(block);
  }
}

// After a loss, the ledger is trusted again once it agrees with the allocator's own count.
bool agrees_with_allocator(const History& history, const AllocatorCounts& counts, const DetailedPart& part,
                           const BlockLedger& ledger) {
  if (part.step < 0 || part.step >= std::ssize(history.steps)) return false;
  const Step& step = history.steps[part.step];
  return step.time.end_ns == part.time.end_ns && counts.of_step(step).live == ledger.live_bytes();
}

// Whether a run of detailed steps lacks the list that should open it.
bool lacks_listing(const History& history, const AllocatorCounts& counts, const DetailedPart& part,
                   const std::vector<AllocationEvent>& events) {
  if (part.follows_on || part.step <= 0 || counts.of_step(history.steps[part.step - 1]).live.value_or(0) == 0)
    return false;
  return std::ranges::find(events, AllocationKind::LiveAtDetailStart, &AllocationEvent::kind) == events.end();
}

RunMemoryPtr summarise(Allocator allocator, const StepBytes& run, std::vector<StepMemoryPtr> steps) {
  auto memory = std::make_shared<RunMemory>(RunMemory{.allocator = allocator,
                                                      .steps = std::move(steps),
                                                      .peak_bytes = run.peak,
                                                      .peak_reserved_bytes = run.reserved});
  for (const StepMemoryPtr& step : memory->steps) {
    memory->complete = memory->complete && step->complete;
    if (!step->complete) continue;
    memory->peak_by_category.raise_to(step->peak_by_category);
    for (const auto& [device, bytes] : step->unseen_by_device)
      memory->unseen_by_device[device].raise_to(bytes);
    const std::uint64_t peak_bytes = step->peak.bytes.total();
    if (peak_bytes > (memory->peak_step ? memory->peak_step->peak.bytes.total() : 0)) {
      memory->peak_step = step;
      memory->peak_bytes = std::max(memory->peak_bytes.value_or(0), peak_bytes);
    }
  }
  return memory;
}

}  // namespace

StepMemoryPtr RunMemory::at(std::int64_t time_ns) const {
  const auto found = std::ranges::lower_bound(steps, time_ns, {}, end_of);
  return found != steps.end() && (*found)->time.contains(time_ns) ? *found : nullptr;
}

StepMemoryPtr RunMemory::of_step(std::int64_t step) const {
  const auto parts = std::ranges::equal_range(steps, step, {}, &StepMemory::step);
  if (parts.empty()) return nullptr;
  return *std::ranges::max_element(parts, {},
                                   [](const StepMemoryPtr& part) { return part->time.duration_ns(); });
}

void MemoryAnalysis::drop_outdated(const Process& process, const std::vector<DetailedPart>& parts) {
  const AllocationLog& log = allocations_of(process, allocator_);
  if (std::exchange(stream_, process.stream) != process.stream ||
      log.fingerprint(chunks_seen_) != fingerprint_)
    results_.clear();
  const std::int64_t news_ns = log.earliest_from(std::exchange(chunks_seen_, log.chunk_count()));
  fingerprint_ = log.fingerprint(chunks_seen_);
  std::size_t valid = 0;
  for (; valid < std::min(results_.size(), parts.size()); ++valid) {
    DetailedPart part = parts[valid];
    // Frames that go missing later are not among those of a step that had them all.
    part.lacks_frames = part.lacks_frames && results_[valid].part.lacks_frames;
    if (part != results_[valid].part || part.time.end_ns >= news_ns) break;
  }
  if (valid > 0 && batch_size(std::span(parts).subspan(valid - 1)) > 1) --valid;
  results_.resize(valid);
}

RunMemoryPtr MemoryAnalysis::update(const Process& process, const std::stop_token& stop) {
  const std::vector<DetailedPart> parts = detailed_parts(process, allocator_);
  const AllocatorCounts counts(process.history, allocator_);
  drop_outdated(process, parts);
  Result last = results_.empty() ? Result{} : results_.back();
  BlockLedger ledger(results_.size() < parts.size() ? last.memory.get() : nullptr);
  while (results_.size() < parts.size()) {
    auto batch = std::span(parts).subspan(results_.size());
    batch = batch.first(batch_size(batch));
    const bool follows_on = batch.front().follows_on;
    const TimeRange time = hull(batch.front().time, batch.back().time);
    const OuterOperators operators(process, time, stop);
    auto events =
        allocations_of(process, allocator_).events_in({time.begin_ns + (follows_on ? 1 : 0), time.end_ns});
    // A list made amid detail is for readers that begin there. One that raced with a free would mislead.
    if (follows_on && allocator_.is_cpu() && !process.info.trace)
      std::erase_if(events,
                    [](const auto& event) { return event.kind == AllocationKind::LiveAtDetailStart; });
    const bool consistent = ledger.book(events, follows_on, operators) &&
                            !lacks_listing(process.history, counts, batch.front(), events);
    const std::vector<MemoryBlock> unseen = classify_blocks(process, time, operators, ledger, stop);
    if (stop.stop_requested()) return nullptr;

    bool in_doubt = !consistent || (follows_on && last.ends_in_doubt);
    for (const DetailedPart& part : batch) in_doubt = in_doubt || part.dropped_records || part.lacks_frames;
    for (const DetailedPart& part : batch) {
      auto memory = std::make_shared<StepMemory>(StepMemory{part.step, part.time, !in_doubt, allocator_});
      if (allocator_.is_cpu()) add_unseen(process.catalog, unseen, *memory);
      ledger.publish(*memory, last.memory);
      last = results_.emplace_back(Result{part, std::move(memory), in_doubt});
    }
    ledger.close_step();
    if (agrees_with_allocator(process.history, counts, last.part, ledger))
      results_.back().ends_in_doubt = false;
    last = results_.back();
  }
  std::vector<StepMemoryPtr> steps;
  steps.reserve(results_.size());
  for (const Result& result : results_) steps.push_back(result.memory);
  return summarise(allocator_, counts.of_run(process.history.steps), std::move(steps));
}

RunMemoryPtr analyse_memory(const Process& process, Allocator allocator) {
  return MemoryAnalysis(allocator).update(process);
}

}  // namespace stepscope
