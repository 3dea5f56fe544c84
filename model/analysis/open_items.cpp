#include "model/analysis/open_items.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/analysis/inventory.h"
#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"
#include "model/store/distributed.h"
#include "model/store/open_work.h"

namespace stepscope {
namespace {

constexpr std::int64_t kHangNs = 2'000'000'000;

OpenKind kind_of(const Span& span) {
  if (span.kind == SpanKind::Range) return OpenKind::Range;
  return track_of(span.kind) == Track::Modules ? OpenKind::Module : OpenKind::Operator;
}

OpenItem item_of(const Process& process, const SpanView& view) {
  const Span& span = view.span;
  const std::string_view source = process.catalog.text(span.source);
  return {.kind = kind_of(span),
          .name = process.span_name(span),
          .time = {span.begin_ns, span.end_ns},
          .thread = span.thread,
          .span = span.ref(),
          .inputs = tensor_list_text(process.catalog, view.inputs),
          .source = std::string(source.substr(source.rfind('/') + 1))};
}

// "all_reduce #12 in default_pg": the number tells which ranks have got as far.
OpenItem item_of(const Process& process, const Collective& call) {
  std::string name = name_of(call.kind);
  if (call.sequence > 0) name += " #" + std::to_string(call.sequence);
  if (const GroupDefinition* group = process.distributed->group(call.group))
    name += " in " + (group->description.empty() ? "group " + group->name : group->description);
  // It is not sent again while it lasts.
  const std::int64_t end_ns = process.ended ? call.end_ns : std::max(call.end_ns, process.time.end_ns);
  return {.kind = OpenKind::Collective,
          .name = std::move(name),
          .time = {clamp_time(call.begin_ns), std::max(clamp_time(call.begin_ns), clamp_time(end_ns))},
          .thread = call.thread,
          .inputs = call.input_bytes > 0 ? bytes_text(call.input_bytes) : ""};
}

}  // namespace

const char* open_kind_name(OpenKind kind) {
  constexpr std::array kNames{"range", "phase", "module", "operator", "collective"};
  return kNames.at(raw(kind));
}

std::string open_thread_name(const Process& process, ThreadId id) {
  const auto& threads = process.catalog.structure->threads;
  const auto found = threads.find(id);
  if (found == threads.end()) return "an unknown thread";
  return "thread " + std::to_string(found->second.system_id) + " (" + found->second.name + ")";
}

std::vector<OpenItem> open_items(const Process& process) {
  std::vector<OpenItem> items;
  if (process.open) {
    for (const OpenPhase& open : process.open->phases)
      items.push_back({.kind = OpenKind::Phase,
                       .name = std::string(kStepPartNames.at(raw(open.phase))),
                       .time = open.time});
    for (const SpanView& view : process.open->spans()) items.push_back(item_of(process, view));
  }
  if (process.distributed) {
    for (const Collective& call : process.distributed->open) items.push_back(item_of(process, call));
  }
  std::ranges::stable_sort(items, {},
                           [](const OpenItem& item) { return std::pair(item.thread, item.time.begin_ns); });
  return items;
}

std::optional<OpenItem> likely_hang(const Process& process) {
  const auto& steps = process.history.steps;
  if (!steps.empty() &&
      process.time.end_ns - steps.back().time.end_ns < kHangNs + steps.back().time.duration_ns())
    return std::nullopt;
  std::vector<OpenItem> items = open_items(process);
  std::erase_if(items, [](const OpenItem& item) { return item.time.duration_ns() < kHangNs; });
  if (items.empty()) return std::nullopt;
  return *std::ranges::max_element(
      items, {}, [](const OpenItem& item) { return std::pair(item.kind, item.time.begin_ns); });
}

std::string open_item_text(const OpenItem& item) {
  if (item.kind == OpenKind::Phase) return "the " + item.name + " phase";
  return item.source.empty() ? item.name : item.name + " at " + item.source;
}

}  // namespace stepscope
