#include "widgets/modules/module_tree.h"

#include <algorithm>
#include <cmath>

#include "widgets/modules/module_bytes.h"
#include "widgets/modules/module_outline.h"
#include "widgets/shared/text.h"
#include "widgets/tables/absence.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::int64_t kSparklineSteps = 30;
constexpr int kExpandedLevels = 2;
constexpr std::array kGpuColumns{1, 2};

std::vector<TableColumn> module_columns() {
  return {
      {"Module", "Its name and class. Sorting a third time restores the model's own order."},
      {"GPU fwd", "Time of the kernels and copies launched in forward, submodules included.", "888.8 ms",
       true},
      {"GPU bwd", "Time of the kernels and copies launched by its backward nodes, submodules included.",
       "888.8 ms", true},
      {"CPU fwd", "CPU time in forward, submodules included. On a GPU, that is time spent launching.",
       "888.8 ms", true},
      {"CPU bwd", "CPU time in the backward nodes of its operators, submodules included.", "888.8 ms", true},
      {"Grad norm",
       QString("The L2 norm over all parameters beneath the row, and its course over the %1 steps up to "
               "this one.")
           .arg(kSparklineSteps),
       "8.888e-08", true, true},
      {"Params", "Elements in all parameters beneath the row. A tied weight counts once.", "888.8M", true},
      {"Calls", "Calls of forward.", "88.88", true, false, true},
      {"Weights", "Bytes of the parameters beneath the row. A tied weight counts once.", "88.8 MiB", true,
       false, true},
      {"Gradients", "Bytes of their gradients.", "88.8 MiB", true, false, true},
      {"Opt. state", "Bytes of their optimizer state.", "88.8 MiB", true, false, true},
      {"Activations", "Bytes of the activations made beneath the row that are alive when backward begins.",
       "88.8 MiB", true},
  };
}

// "9,216", "11.7M": short enough for a narrow dock, with the exact count in the tooltip.
Cell size_cell(std::uint64_t elements) {
  Cell cell = count_cell(elements);
  cell.tooltip = count_of(elements, "element");
  if (elements < 100'000) return cell;
  auto scaled = static_cast<double>(elements);
  for (const char unit : {'k', 'M', 'B', 'T'}) {
    scaled /= 1000;
    cell.text = QString::number(scaled, 'f', 1) + unit;
    if (scaled < 999.95) break;
  }
  return cell;
}

class ModuleRows {
 public:
  ModuleRows(const ViewState& state, const std::stop_token& stop)
      : state_(state),
        catalog_(state.process->catalog),
        outline_(catalog_),
        times_(state, outline_, stop),
        bytes_(state) {
    for (const ModuleId model : outline_.children(ModuleId::None)) {
      const ModuleTimes::Entry entry = times_.of(model);
      longest_ns_ = std::max({longest_ns_, entry.forward_ns, entry.backward_ns});
      const ModuleGpuTime gpu = times_.gpu_of(model);
      longest_gpu_ns_ = std::max({longest_gpu_ns_, gpu.forward_ns, gpu.backward_ns});
    }
  }

  Table table() const {
    Table table{.caption = caption(), .offer = times_.scope().offer};
    for (const ModuleId model : outline_.children(ModuleId::None)) table.rows.push_back(module_row(model, 0));
    if (outline_.members(ModuleId::None).empty()) return table;
    TableRow loose{.key = "loose", .starts_expanded = true};
    loose.cells = {{.text = "Outside any module",
                    .tone = Tone::Derived,
                    .tooltip = "Parameters known only through an optimizer or the autograd graph."}};
    add_members(ModuleId::None, loose);
    table.rows.push_back(std::move(loose));
    return table;
  }

 private:
  QString caption() const {
    const Scope& scope = times_.scope();
    QString text = scope.name + (scope.recorded ? scope.caveat : QString(" has no module times"));
    const bool same_step = state_.selected_step() && !state_.selection.range;
    if (scope.time) text += provisional_caveat(*state_.process, scope);
    if (state_.step && !same_step && !state_.process->info.trace)
      text += QStringLiteral(" · gradients of step %1").arg(*state_.step);
    return text;
  }

  QString short_name(const ModuleDefinition& module) const {
    const ModuleDefinition* parent = catalog_.module(module.parent);
    if (parent && !parent->path.empty() && module.path.starts_with(parent->path + '.')) {
      return display_text(module.path.substr(parent->path.size() + 1));
    }
    return display_text(catalog_.module_label(module.id));
  }

  TableRow module_row(ModuleId id, int level) const {
    const ModuleDefinition& module = *catalog_.module(id);
    const QString class_name = display_text(module.class_name);
    Cell name{.text = short_name(module), .tone = level == 0 ? Tone::Strong : Tone::Value};
    if (name.text != class_name) name.note = class_name;
    name.tooltip = display_text(catalog_.module_label(id)) + " (" + class_name + ')';
    if (module.removed) mark_removed(name);

    const ModuleTimes::Entry entry = times_.of(id);
    const std::set<ParameterId> parameters = outline_.parameters_beneath(id);
    TableRow row{
        .key = QString("module %1").arg(raw(id)),
        .subject = {.module = id},
        .starts_expanded = level == 0 || (level < kExpandedLevels && !outline_.children(id).empty())};
    row.cells = {name,
                 gpu_cell(times_.gpu_of(id).forward_ns),
                 gpu_cell(times_.gpu_of(id).backward_ns),
                 time_cell(entry, entry.forward_ns),
                 time_cell(entry, entry.backward_ns),
                 norm_cell(parameters),
                 parameters.empty() ? Cell{} : size_cell(outline_.element_count(parameters)),
                 calls_cell(entry)};
    for (Cell& cell : bytes_.cells(id)) row.cells.push_back(std::move(cell));
    add_members(id, row);
    for (const ModuleId child : outline_.children(id)) row.children.push_back(module_row(child, level + 1));
    return row;
  }

  void add_members(ModuleId module, TableRow& row) const {
    for (const auto& [id, attribute] : outline_.members(module)) {
      const ParameterDefinition& parameter = *catalog_.parameter(id);
      const QString spec = display_text(catalog_.spec_text(parameter.spec));
      const QString path = display_text(catalog_.parameter_path(id));
      Cell name{.text = display_text(attribute), .note = spec, .tooltip = path + ' ' + spec};
      if (parameter.attributes.size() > 1) name.note.prepend("tied ");
      if (parameter.removed) mark_removed(name);
      TableRow member{.key = QString("parameter %1 ").arg(raw(id)) + name.text,
                      .subject = {.step = state_.selection.step, .module = module, .parameter = id}};
      if (parameter.is_buffer) {
        member.cells = {name, {}, {}, {}, {}, absent_cell("buffer", "A buffer is not trained.")};
      } else {
        member.cells = {
            name, {}, {}, {}, {}, norm_cell({id}), size_cell(catalog_.element_count(parameter.spec))};
      }
      row.children.push_back(std::move(member));
    }
  }

  static void mark_removed(Cell& name) {
    name.tone = Tone::Absent;
    name.note.prepend("removed ");
    name.tooltip += "\nReplaced or deleted during the run.";
  }

  Cell time_cell(const ModuleTimes::Entry& entry, std::int64_t time_ns) const {
    if (!entry.measured || time_ns == 0) {
      return absent_cell(QStringLiteral("–"), times_.scope().recorded ? "No time was recorded in it."
                                                                      : "Light steps do not time modules.");
    }
    Cell cell = duration_cell(time_ns);
    cell.share = std::min(1.0, static_cast<double>(time_ns) / static_cast<double>(longest_ns_));
    cell.tooltip = times_.scope().name + times_.scope().caveat;
    if (entry.from_children) {
      cell.tone = Tone::Derived;
      cell.tooltip += "\nThis container is never called: the sum of its children.";
    }
    return cell;
  }

  Cell gpu_cell(std::int64_t time_ns) const {
    if (time_ns == 0) return absent_cell(QStringLiteral("–"), "No GPU work was recorded for it.");
    Cell cell = duration_cell(time_ns);
    cell.share = std::min(1.0, static_cast<double>(time_ns) / static_cast<double>(longest_gpu_ns_));
    cell.tooltip = times_.gpu_scope();
    return cell;
  }

  static Cell calls_cell(const ModuleTimes::Entry& entry) {
    if (!entry.measured || entry.from_children) return {};
    if (entry.calls == std::floor(entry.calls)) return count_cell(static_cast<std::uint64_t>(entry.calls));
    return {.text = QString::number(entry.calls, 'f', 2), .rank = entry.calls};
  }

  Cell norm_cell(const std::set<ParameterId>& parameters) const {
    if (parameters.empty() || !state_.step) return {};
    if (state_.process->history.steps.bucket_of(*state_.step) != nullptr)
      return {.text = "compacted", .tone = Tone::Absent};
    const std::int64_t first = std::max<std::int64_t>(0, *state_.step + 1 - kSparklineSteps);
    std::vector<GradientSum> sums(*state_.step + 1 - first);
    const auto& gradients = state_.process->history.gradients;
    for (const ParameterId parameter : parameters) {
      const auto log = gradients.find(parameter);
      if (log == gradients.end()) continue;
      auto sample = std::ranges::lower_bound(log->second, first, {}, &GradientSample::step);
      for (; sample != log->second.end() && sample->step <= *state_.step; ++sample) {
        sums[sample->step - first].add(*sample);
      }
    }
    Cell cell = gradient_cell(sums.back());
    for (const GradientSum& sum : sums) {
      const std::int64_t point = std::ssize(cell.sparkline);
      cell.sparkline.push_back(sum.has(GradientState::Measured)
                                   ? Extent::of_norm(point, std::sqrt(sum.sum_squares))
                                   : Extent::of_mark(point, SeriesMarks::kNone));
    }
    if (cell.tooltip.isEmpty()) {
      cell.tooltip = QString("Step %1. The line runs from step %2.").arg(*state_.step).arg(first);
    }
    return cell;
  }

  const ViewState& state_;
  const Catalog& catalog_;
  ModuleOutline outline_;
  ModuleTimes times_;
  ModuleBytes bytes_;
  std::int64_t longest_ns_ = 1;
  std::int64_t longest_gpu_ns_ = 1;
};

Table module_table(const ViewState& state, const std::stop_token& stop) {
  if (state.process) {
    Table table = ModuleRows(state, stop).table();
    if (!table.rows.empty()) return table;
    if (state.process->info.trace) return absent_table(absent_from_trace(TraceContent::Modules));
  }
  return empty_table(state, "No modules",
                     "A torch.nn.Module appears at its first call. A C++ program names its modules with "
                     "Capture::watch().");
}

}  // namespace

ModuleTree::ModuleTree(Session& session, QWidget* parent)
    : TablePanel(session, module_columns(), module_table, parent) {
  refresher().follow_memory();
  for (const int column : kGpuColumns) show_with_gpu_work(column);
}

QModelIndex ModuleTree::row_of(const Selection& selection) const {
  if (selection.parameter == ParameterId::None && selection.module == ModuleId::None) return {};
  return find_row([&](const Selection& subject) {
    if (selection.parameter != ParameterId::None) return subject.parameter == selection.parameter;
    return subject.module == selection.module && subject.parameter == ParameterId::None;
  });
}

}  // namespace stepscope
