// The section on what has not ended.
#include <utility>

#include "model/analysis/open_items.h"
#include "widgets/inspector/sheet.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {

void describe_open_work(const ViewState& state, Sheet& sheet) {
  const Process& process = *state.process;
  const std::vector<OpenItem> items = open_items(process);
  // In a live run of slow steps something is always open, and the section would flicker.
  const std::optional<OpenItem> hang = likely_hang(process);
  if (items.empty() || (state.live && !hang)) return;
  Section section{state.live ? "Still open" : "Open when the capture ends",
                  display_text((hang ? *hang : items.back()).name)};
  ThreadId thread = ThreadId::None;
  for (const OpenItem& item : items) {
    if (section.facts.size() >= kListLimit) {
      section.add({}, "and more, which `stepscope report` lists", Tone::Derived);
      break;
    }
    if (std::exchange(thread, item.thread) != item.thread)
      section.add("On", display_text(open_thread_name(process, thread)), Tone::Derived);
    const QString duration = duration_cell(item.time.duration_ns()).text;
    if (item.span) {
      section.link(duration, display_text(open_item_text(item)),
                   {.process = process.stream, .span = item.span});
    } else {
      section.add(duration, display_text(open_item_text(item)));
    }
  }
  sheet.push_back(std::move(section));
}

}  // namespace stepscope
