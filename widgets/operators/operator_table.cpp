#include "widgets/operators/operator_table.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "model/analysis/gpu/attribution.h"
#include "model/analysis/gpu/recorded_time.h"
#include "model/analysis/shape_texts.h"
#include "model/analysis/span_queries.h"
#include "model/store/paging.h"
#include "widgets/shared/text.h"
#include "widgets/tables/absence.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/scope.h"

namespace stepscope {
namespace {

constexpr int kSelfColumn = 3;
constexpr std::array kGpuColumns{5, 6};
constexpr std::size_t kShapeRowLimit = 200;  // Inputs of ever new lengths would give a row for each call.

std::vector<TableColumn> operator_columns() {
  return {
      {"Operator", "Expand a row for its input shapes. Double-click it to find it in the timeline."},
      {"Count", "Calls in detailed steps. Nothing is extrapolated.", "8,888,888", true},
      {"CPU total",
       "Time on the CPU with the operators that it calls. On a GPU, that is time spent launching.",
       "8888.8 ms", true},
      {"CPU self", "Time on the CPU without the operators that it calls.", "8888.8 ms", true},
      {"CPU mean", "CPU total divided by count.", "8888.8 ms", true},
      {"GPU total", "Time of the kernels and copies that it and the operators inside it launched.",
       "8888.8 ms", true},
      {"GPU self", "Time of the kernels and copies that it launched itself.", "8888.8 ms", true},
  };
}

struct Times {
  TimeTotal cpu;
  GpuTime gpu;

  void add(const Times& part) {
    cpu.count += part.cpu.count;
    add_saturating(cpu.total_ns, part.cpu.total_ns);
    add_saturating(cpu.self_ns, part.cpu.self_ns);
    gpu.add(part.gpu);
  }
};

struct ShapeTimes {
  std::string inputs;
  Times times;
};

struct NameTimes {
  Times times;
  std::vector<ShapeTimes> shapes;
};

using TimesByName = std::map<std::pair<StringId, bool>, NameTimes>;  // By name, and whether it is a range.

TimesByName add_up(const Process& process, TimeRange range, ModuleId within, const std::stop_token& stop) {
  ShapeTexts texts(process.catalog);
  std::map<std::tuple<StringId, bool, std::string_view>, GpuTime> launched;
  const auto add_launcher = [&](const SpanView& view, const GpuTime& time) {
    if (within != ModuleId::None && !process.catalog.module_contains(within, view.span.module)) return;
    launched[{view.span.name, view.span.kind == SpanKind::Range, *texts.intern(view.inputs)}].add(time);
  };
  if (has_device_work(process)) {
    for_each_window(process, range, stop, [&](const Process& in_window, TimeRange window) {
      for_each_launcher(in_window, window, add_launcher, stop);
    });
  }
  TimesByName names;
  for (ShapeTotal& shape : totals_by_shape(process, range, within, stop)) {
    const auto gpu = launched.find({shape.name, shape.is_range, shape.inputs});
    const Times times{shape.total, gpu != launched.end() ? gpu->second : GpuTime{}};
    NameTimes& name = names[{shape.name, shape.is_range}];
    name.times.add(times);
    name.shapes.push_back({std::move(shape.inputs), times});
  }
  return names;
}

// From the running totals, which cost no reading and know neither shapes nor launches.
TimesByName running_totals(const Totals& totals) {
  TimesByName names;
  for (const auto& [name, total] : totals.operators) names[{name, false}].times.cpu = total;
  for (const auto& [name, total] : totals.ranges) names[{name, true}].times.cpu = total;
  return names;
}

TableRow total_row(QString key, Cell name, const Times& times, const Times& largest) {
  const auto bar = [](std::int64_t time_ns, std::int64_t of_ns) {
    Cell cell = duration_cell(time_ns);
    cell.share = of_ns > 0 ? static_cast<double>(time_ns) / static_cast<double>(of_ns) : 0;
    return cell;
  };
  const auto gpu_bar = [&](std::int64_t time_ns, std::int64_t of_ns) {
    return time_ns > 0 ? bar(time_ns, of_ns)
                       : absent_cell(QStringLiteral("–"), "No GPU work was recorded for it.");
  };
  const auto& [cpu, gpu] = times;
  const auto count = static_cast<std::int64_t>(std::max<std::uint64_t>(cpu.count, 1));
  return {.key = std::move(key),
          .cells = {std::move(name), count_cell(cpu.count), bar(cpu.total_ns, largest.cpu.total_ns),
                    bar(cpu.self_ns, largest.cpu.self_ns), duration_cell(cpu.total_ns / count),
                    gpu_bar(gpu.total_ns, largest.gpu.total_ns), gpu_bar(gpu.self_ns, largest.gpu.self_ns)}};
}

std::vector<TableRow> shape_rows(std::vector<ShapeTimes> shapes, const Times& largest) {
  if (shapes.size() == 1 && shapes.front().inputs.empty()) return {};
  std::ranges::stable_sort(shapes, std::greater{}, [](const ShapeTimes& it) {
    return std::max(it.times.cpu.total_ns, it.times.gpu.total_ns);
  });
  std::vector<TableRow> rows;
  Times rest;
  for (const ShapeTimes& shape : shapes) {
    if (rows.size() == kShapeRowLimit) {
      rest.add(shape.times);
      continue;
    }
    const QString inputs = display_text(shape.inputs);
    const Cell name = inputs.isEmpty() ? Cell{.text = "no tensor inputs", .tone = Tone::Derived}
                                       : Cell{.text = inputs, .tooltip = inputs};
    rows.push_back(total_row("shape " + inputs, name, shape.times, largest));
  }
  if (rest.cpu.count > 0) {
    const Cell name{.text = count_of(shapes.size() - kShapeRowLimit, "other shape"), .tone = Tone::Derived};
    rows.push_back(total_row("rest", name, rest, largest));
  }
  return rows;
}

std::vector<TableRow> name_rows(const Catalog& catalog, TimesByName names) {
  Times largest;
  for (const auto& [key, name] : names) {
    largest.cpu.total_ns = std::max(largest.cpu.total_ns, name.times.cpu.total_ns);
    largest.cpu.self_ns = std::max(largest.cpu.self_ns, name.times.cpu.self_ns);
    largest.gpu.total_ns = std::max(largest.gpu.total_ns, name.times.gpu.total_ns);
    largest.gpu.self_ns = std::max(largest.gpu.self_ns, name.times.gpu.self_ns);
  }
  std::vector<TableRow> rows;
  for (auto& [key, totals] : names) {
    const auto [id, is_range] = key;
    const QString text = display_text(catalog.text(id));
    Cell name{.text = text, .tooltip = text};
    if (is_range) {
      name.tone = Tone::Derived;
      name.note = "range";
      name.tooltip += "\nAn annotation from record_function() or span(), not an operator.";
    }
    rows.push_back(total_row(name.note + ' ' + text, name, totals.times, largest));
    rows.back().children = shape_rows(std::move(totals.shapes), largest);
  }
  return rows;
}

Table operator_table(const ViewState& state, const std::stop_token& stop) {
  if (state.process && state.process->info.trace && !has_track(*state.process, Track::Operators))
    return absent_table(absent_from_trace(TraceContent::Operators));
  if (!state.process || state.process->totals.spans == 0) {
    return empty_table(state, "No operators", QString("They are recorded in detailed steps. ") + kDetailHint);
  }
  const Process& process = *state.process;
  Scope scope = scope_of(state);
  if (!scope.recorded) return unrecorded_table(scope);

  const ModuleId module = state.selection.module;
  Table table;
  const bool is_too_much = process.pages && !scope.time && module == ModuleId::None;
  table.rows =
      name_rows(process.catalog, is_too_much ? running_totals(process.totals)
                                             : add_up(process, scope.time.value_or(kAllTime), module, stop));
  scope = paged_in_scope_of(state);
  for (TableRow& row : table.rows) {
    for (const int column : kGpuColumns) {
      if (is_too_much)
        row.cells[column] = absent_cell(QStringLiteral("–"), "Select a step or a range for it.");
    }
  }
  table.caption = scope.name + (scope.time || process.info.trace ? "" : ", detailed steps only") +
                  scope.caveat + provisional_caveat(process, scope);
  if (is_too_much) table.caption += QStringLiteral(" · select a step or a range for shapes");
  if (module != ModuleId::None) {
    table.caption += QStringLiteral(" · inside ") + display_text(process.catalog.module_label(module));
  }
  if (process.info.trace && process.catalog.specs.empty())
    table.caption += QStringLiteral(" · shapes need record_shapes=True");
  if (scope.time || module != ModuleId::None) table.offer = Offer{"Show all"};
  table.empty_title = "No operator began here";
  table.empty_hint = "Select another step, range or module, or clear the selection.";
  return table;
}

// Adding up a whole run is the slowest job of any view, and light steps do not change the result.
bool same_totals(const ViewState& before, const ViewState& now) {
  if (!before.process || !now.process || now.process->totals.spans == 0) return false;
  return before.selection == now.selection && before.process->stream == now.process->stream &&
         before.process->totals.spans == now.process->totals.spans &&
         paged_in_scope_of(before).caveat == paged_in_scope_of(now).caveat &&
         provisional_time(*before.process).empty() == provisional_time(*now.process).empty();
}

}  // namespace

OperatorTable::OperatorTable(Session& session, QWidget* parent)
    : TablePanel(session, operator_columns(), operator_table, parent) {
  refresher().skip_when(same_totals);
  for (const int column : kGpuColumns) show_with_gpu_work(column);
  sort_by(kSelfColumn, Qt::DescendingOrder);
}

void OperatorTable::activate(const QModelIndex& row) {
  const QModelIndex named = row.parent().isValid() ? row.parent() : row;
  session().set_search_text(named.data().toString());
  Q_EMIT search_requested();
}

}  // namespace stepscope
