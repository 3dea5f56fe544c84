#include "widgets/memory/growth_rows.h"

#include "model/format/trace_gaps.h"
#include "model/store/paging.h"
#include "widgets/memory/block_cells.h"
#include "widgets/memory/memory_focus.h"
#include "widgets/shared/memory_text.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/scope.h"

namespace stepscope {
namespace {

const OperatorSite& culprit_of(const MemoryBlock& block) { return block.holder ? block.holder : block.maker; }

QString key_of(const OperatorSite& site) {
  return QString("%1 %2 %3;").arg(raw(site.name)).arg(raw(site.module)).arg(raw(site.source));
}

TableRow site_row(const Process& process, const char* role, const OperatorSite& site) {
  Cell name = operator_cell(process.catalog, site);
  name.text.prepend(role);
  name.note = display_text(process.catalog.module_label(site.module));
  return {.key = role,
          .cells = {name, {}, {}, source_cell(process.catalog, site)},
          .subject = operator_subject(process, site)};
}

TableRow group_row(const ProcessMemory& memory, const GrowthGroup& group) {
  const Process& process = *memory.process;
  const MemoryBlock& block = group.example;
  const OperatorSite& culprit = culprit_of(block);
  Cell name = culprit ? operator_cell(process.catalog, culprit) : Cell{.text = "Outside any operator"};
  name.swatch = block.category;
  name.note = block.holder ? "holds them" : "makes them";
  name.tooltip += QString("\nMade in steps %1 to %2.").arg(group.first_step).arg(group.last_step);
  if (block.holder)
    name.tooltip +=
        "\nInferred: it read them while recording a graph, and its backward has not run. Use "
        "torch.no_grad(), or keep only .item() or .detach() of the result.";
  Cell total = bytes_cell(group.bytes);
  total.share = static_cast<double>(group.bytes) /
                static_cast<double>(std::max<std::uint64_t>(1, memory.growth.groups.front().bytes));
  TableRow row{.key = key_of(block.maker) + key_of(block.holder),
               .cells = {name, bytes_cell(whole_bytes(group.bytes_per_step)), count_cell(group.count),
                         source_cell(process.catalog, culprit), total},
               .subject = operator_subject(process, culprit),
               .starts_expanded = &group == &memory.growth.groups.front()};
  if (block.holder && block.maker) row.children.push_back(site_row(process, "made by ", block.maker));
  Cell newest = block_cell(process.catalog, block);
  newest.note = "the newest";
  row.children.push_back({.key = "newest",
                          .cells = {newest, {}, {}, {}, bytes_cell(block.bytes)},
                          .subject = block_subject(process, block, block.allocated_ns.value_or(0))});
  return row;
}

TableRow untraced_row(const Process& process, const MemoryGrowth& growth) {
  Cell name{.text = "Made in light steps",
            .tone = Tone::Derived,
            .tooltip = QString("Their operators were not recorded.\n") + kDetailHint};
  if (!holds_all_detail(process))
    name = {.text = "Made in other steps",
            .tone = Tone::Derived,
            .tooltip = "Their operators are not in memory."};
  const Cell rate =
      growth.untraced_bytes_per_step > 0 ? bytes_cell(whole_bytes(growth.untraced_bytes_per_step)) : Cell{};
  return {.key = "untraced",
          .cells = {name, rate, count_cell(growth.untraced_count), {}, bytes_cell(growth.untraced_bytes)}};
}

}  // namespace

std::vector<TableColumn> growth_columns() {
  return {
      {"Operator",
       "The one that holds the tensors for a backward pass that has not run, or else the one that made "
       "them."},
      {"Per step", "How fast they pile up, over the detailed steps.", "88.8 MiB", true},
      {"Count", "How many are alive.", "88,888", true},
      {"Source", "The operator's line.", "memory_format.py:888"},
      {"Total", "Their bytes.", "88.8 MiB", true},
  };
}

Table growth_table(const ViewState& state, const std::stop_token& /*stop*/) {
  if (!state.memory || !why_trace_lacks(state.memory->process->info, TracePart::Memory).empty())
    return shown_moment(state).why_not;
  const MemoryGrowth& growth = state.memory->growth;
  if (!growth.step) {
    return empty_table(state, "Too few detailed steps to tell",
                       QString("It takes four complete ones to see what piles up. ") + kDetailHint);
  }
  Table table{.empty_title = "Nothing piles up",
              .empty_hint = QString("Up to step %1, no operator keeps adding tensors that outlive their "
                                    "step. Only PyTorch's %2 allocator is counted here.")
                                .arg(*growth.step)
                                .arg(allocator_label(state.memory->allocator()))};
  if (growth.later_peak_bytes) {
    table.empty_title =
        QString("Memory rose to %1 after the last step").arg(bytes_label(*growth.later_peak_bytes));
    table.empty_hint = "Growth is traced only from step to step. Go to the peak to see what is alive there.";
  }
  for (const GrowthGroup& group : growth.groups) table.rows.push_back(group_row(*state.memory, group));
  if (growth.untraced_count > 0 && growth_per_step(*state.memory)) {
    const bool leads = growth.untraced_bytes_per_step > 0;
    table.rows.insert(leads ? table.rows.begin() : table.rows.end(),
                      untraced_row(*state.memory->process, growth));
  }
  if (!table.rows.empty()) table.caption = QString("Alive at the end of step %1").arg(*growth.step);
  return table;
}

std::optional<GrowthNotice> growth_notice(const ProcessMemory& memory) {
  const auto rate = growth_per_step(memory);
  if (!rate) return std::nullopt;
  GrowthNotice notice{QString("Memory grows %1 a step").arg(bytes_label(*rate)), {"Show details"}};
  if (memory.growth.untraced_bytes_per_step > 0) {
    notice.text += holds_all_detail(*memory.process) ? ": tensors made in light steps live on"
                                                     : ": tensors made in other steps live on";
    return notice;
  }
  const GrowthGroup& group = memory.growth.groups.front();
  const OperatorSite& culprit = culprit_of(group.example);
  if (!culprit) return notice;
  const Catalog& catalog = memory.process->catalog;
  const QString name = operator_cell(catalog, culprit).text;
  const QString source = source_cell(catalog, culprit).text;
  notice.text += QString(group.example.holder ? ": %1%2 holds %3" : ": %1%2 made %3 that live on")
                     .arg(name, source.isEmpty() ? source : " at " + source, count_of(group.count, "tensor"));
  notice.offer = {"Show the operator", operator_subject(*memory.process, culprit)};
  return notice;
}

}  // namespace stepscope
