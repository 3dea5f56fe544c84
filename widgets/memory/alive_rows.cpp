#include "widgets/memory/alive_rows.h"

#include <algorithm>
#include <map>

#include "widgets/memory/block_cells.h"
#include "widgets/memory/memory_focus.h"
#include "widgets/shared/memory_text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kMostBlocksInGroup = 300;  // A leak may have millions.
constexpr std::size_t kSizeColumn = 1;

struct Group {
  TableRow row;  // Its first cell names it; any others follow the size.
  std::uint64_t bytes = 0;
  std::uint64_t count = 0;
  std::vector<const MemoryBlock*> blocks;  // Largest first.
  std::map<QString, Group> groups;
};

class AliveRows {
 public:
  AliveRows(const Process& process, const ShownMoment& shown)
      : process_(process),
        catalog_(process.catalog),
        shown_(shown),
        blocks_(shown.step->alive_at(shown.time_ns)) {}

  Table table(Grouping grouping, const std::stop_token& stop) {
    for (const MemoryBlock& block : blocks_) {
      if (stop.stop_requested()) return {};
      count(all_, block);
      group_of(block, grouping).blocks.push_back(&block);
    }
    const Allocator allocator = shown_.step->allocator;
    return {.rows = rows_in(all_),
            .caption = shown_.name + ": " + count_of(all_.count, "block"),
            .empty_title = shown_.name + ": the " + allocator_label(allocator) + " allocator holds nothing",
            .empty_hint =
                allocator.is_cpu()
                    ? "It does not see tensors on a device, in NumPy's memory, or older than the recording."
                    : ""};
  }

 private:
  static Group& count(Group& group, const MemoryBlock& block) {
    add_saturating(group.bytes, block.bytes);
    ++group.count;
    return group;
  }

  Selection at_this_moment(Selection subject) const {
    if (subject != Selection{}) subject.moment_ns = shown_.time_ns;
    return subject;
  }

  Group& group_of(const MemoryBlock& block, Grouping grouping) {
    if (grouping == Grouping::Operator) return operator_group(block);
    if (grouping == Grouping::Category) return category_group(block);
    if (catalog_.module(block.module)) return module_group(block.module, block);
    return remainder(block, "Outside any module",
                     "Inputs, the loss, and whatever else no module made or owns.");
  }

  Group& remainder(const MemoryBlock& block, const char* name, const char* meaning) {
    Group& group = count(all_.groups[name], block);
    if (group.count == 1)
      group.row.cells = {{.text = name, .tone = Tone::Derived, .tooltip = QString(name) + '\n' + meaning}};
    return group;
  }

  Group& category_group(const MemoryBlock& block) {
    Group& group = count(all_.groups[category_label(block.category)], block);
    if (group.count == 1)
      group.row.cells = {{.text = category_label(block.category), .swatch = block.category}};
    return group;
  }

  Group& module_group(ModuleId id, const MemoryBlock& block) {
    const ModuleDefinition& module = *catalog_.module(id);
    const bool is_model = catalog_.module(module.parent) == nullptr;
    Group& parent = is_model ? all_ : module_group(module.parent, block);
    Group& group = count(parent.groups[QString("module %1").arg(raw(id))], block);
    if (group.count > 1) return group;
    const QString name = display_text(catalog_.module_label(id));
    group.row = {.cells = {{.text = name, .tooltip = name + " (" + display_text(module.class_name) + ')'}},
                 .subject = at_this_moment({.module = id}),
                 .starts_expanded = is_model};
    return group;
  }

  // One for each operator and source line. It selects the newest call.
  Group& operator_group(const MemoryBlock& block) {
    const OperatorSite& maker = block.maker;
    if (!maker)
      return remainder(block, "Maker unknown", "Made outside any operator, or while detail was off.");
    Group& group =
        count(all_.groups[QString("operator %1 %2").arg(raw(maker.name)).arg(raw(maker.source))], block);
    if (group.count == 1)
      group.row.cells = {{.text = operator_cell(catalog_, maker).text}, {}, source_cell(catalog_, maker)};
    if (group.count == 1 || maker.span.begin_ns > group.row.subject.span.begin_ns)
      group.row.subject = at_this_moment(operator_subject(process_, maker));
    return group;
  }

  Cell size_cell(std::uint64_t bytes) const {
    Cell cell = bytes_cell(bytes);
    cell.share = static_cast<double>(bytes) / static_cast<double>(std::max<std::uint64_t>(1, all_.bytes));
    return cell;
  }

  TableRow block_row(const MemoryBlock& block) const {
    return {.key = block.unseen() ? QString("storage %1").arg(raw(block.storage))
                                  : QString("block %1").arg(raw(block.allocation)),
            .cells = {block_cell(catalog_, block),
                      size_cell(block.bytes),
                      source_cell(catalog_, block.maker),
                      operator_cell(catalog_, block.maker),
                      {.text = category_label(block.category)},
                      operator_cell(catalog_, block.holder)},
            .subject = at_this_moment(block_subject(process_, block, shown_.time_ns))};
  }

  std::vector<TableRow> rows_in(const Group& parent) const {
    std::vector<TableRow> rows;
    for (const auto& [key, group] : parent.groups) {
      TableRow& row = rows.emplace_back(group.row);
      row.key = key;
      row.cells.resize(std::max(row.cells.size(), kSizeColumn + 1));
      row.cells.front().note = count_of(group.count, "block");
      row.cells[kSizeColumn] = size_cell(group.bytes);
      row.children = rows_in(group);
    }
    const std::size_t listed = std::min(parent.blocks.size(), kMostBlocksInGroup);
    std::uint64_t unlisted_bytes = 0;
    for (std::size_t at = 0; at < listed; ++at) rows.push_back(block_row(*parent.blocks[at]));
    for (std::size_t at = listed; at < parent.blocks.size(); ++at)
      add_saturating(unlisted_bytes, parent.blocks[at]->bytes);
    std::ranges::stable_sort(rows, std::greater{},
                             [](const TableRow& row) { return row.cells[kSizeColumn].rank; });
    if (listed < parent.blocks.size()) {
      const Cell name{.text = count_of(parent.blocks.size() - listed, "more block"),
                      .tone = Tone::Derived,
                      .note = "none larger"};
      rows.push_back({.key = "more", .cells = {name, size_cell(unlisted_bytes)}});
    }
    return rows;
  }

  const Process& process_;
  const Catalog& catalog_;
  const ShownMoment& shown_;
  std::vector<MemoryBlock> blocks_;
  Group all_;
};

}  // namespace

std::vector<TableColumn> alive_columns() {
  return {
      {"Alive", "A block is one allocation, named by the first tensor seen in it. Its views share it.",
       "Outside any module   888 blocks"},
      {"Size", "Bytes, and their share of all that is alive.", "888.8 MiB", true},
      {"Source", "The line of the operator that made it.", "memory_format.py:888"},
      {"Made by", "The outermost operator or backward node that allocated it.", "aten::batch_norm"},
      {"Category", "What it is for.", "optimizer state"},
      {"Held by",
       "Inferred: an operator that read it while recording a graph, and whose backward has not run.",
       "aten::batch_norm"},
  };
}

Table alive_table(const ViewState& state, const std::stop_token& stop) {
  const ShownMoment shown = shown_moment(state);
  if (!shown.step) return shown.why_not;
  return AliveRows(*state.memory->process, shown).table(static_cast<Grouping>(state.variant), stop);
}

}  // namespace stepscope
