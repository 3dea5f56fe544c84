#include "model/analysis/report_open.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "model/analysis/open_items.h"
#include "model/analysis/printable.h"
#include "model/analysis/units.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostHangLines = 8;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace

Json open_json(const Process& process) {
  Json list = Json::array();
  for (const OpenItem& item : open_items(process)) {
    list.push_back({{"kind", open_kind_name(item.kind)},
                    {"name", item.name},
                    {"thread", item.thread == ThreadId::None ? Json() : Json(raw(item.thread))},
                    {"begin_us", microseconds(item.time.begin_ns - process.time.begin_ns)},
                    {"open_us", microseconds(item.time.duration_ns())},
                    {"inputs", text_or_null(item.inputs)},
                    {"source", text_or_null(item.source)}});
  }
  return list;
}

std::string open_text(const Process& process) {
  std::string text;
  std::optional<ThreadId> thread;
  for (const OpenItem& item : open_items(process)) {
    if (!thread) text = "\nStill open when the capture ends, outermost first; no total counts them\n";
    if (item.thread != ThreadId::None && item.thread != thread)
      text += fmt::format("  On {}\n", printable(open_thread_name(process, item.thread)));
    thread = item.thread;
    text +=
        fmt::format("  {:>12}  {}", duration_text(item.time.duration_ns()), printable(open_item_text(item)));
    text += item.inputs.empty() ? "\n" : fmt::format(", of {}\n", printable(item.inputs));
  }
  return text;
}

std::string ending_text(const Snapshot& snapshot) {
  std::string text;
  if (std::ranges::any_of(snapshot.processes, [](const auto& process) { return process->interrupted; }))
    text += "The run was interrupted with Ctrl-C.\n";
  std::size_t hangs = 0;
  for (const auto& process : snapshot.processes) {
    const std::optional<OpenItem> hang = likely_hang(*process);
    if (!hang || ++hangs > kMostHangLines) continue;
    text += fmt::format("When the capture ends, {} had been in {} for {}.\n", process->label(),
                        printable(open_item_text(*hang)), duration_text(hang->time.duration_ns()));
  }
  if (hangs > kMostHangLines)
    text += fmt::format("So had others: {} in all have work that is long open.\n", hangs);
  return text;
}

}  // namespace stepscope
