#include "widgets/operators/operator_table.h"

#include <algorithm>
#include <limits>
#include <map>

#include "model/analysis/span_queries.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"
#include "widgets/tables/scope.h"

namespace stepscope {
namespace {

constexpr int kSelfColumn = 3;
constexpr std::size_t kShapeRowLimit = 200;  // Inputs of ever new lengths would give a row for each call.
constexpr TimeRange kAllTime{std::numeric_limits<std::int64_t>::min() / 2,
                             std::numeric_limits<std::int64_t>::max() / 2};

std::vector<TableColumn> operator_columns() {
  return {
      {"Operator", "Expand a row for its input shapes. Double-click it to find it in the timeline."},
      {"Count", "Calls in detailed steps. Nothing is extrapolated.", "8,888,888", true},
      {"Total", "Time with the operators that it calls.", "8888.8 ms", true},
      {"Self", "Time without the operators that it calls.", "8888.8 ms", true},
      {"Mean", "Total divided by count.", "8888.8 ms", true},
  };
}

struct NameTotal {
  TimeTotal total;
  std::vector<ShapeTotal> shapes;
};

void add_to(TimeTotal& sum, const TimeTotal& part) {
  sum.count += part.count;
  sum.total_ns += part.total_ns;
  sum.self_ns += part.self_ns;
}

TableRow total_row(QString key, Cell name, const TimeTotal& total, const TimeTotal& largest) {
  const auto bar = [](std::int64_t time_ns, std::int64_t of_ns) {
    Cell cell = duration_cell(time_ns);
    cell.share = of_ns > 0 ? static_cast<double>(time_ns) / static_cast<double>(of_ns) : 0;
    return cell;
  };
  const auto count = static_cast<std::int64_t>(std::max<std::uint64_t>(total.count, 1));
  return {.key = std::move(key),
          .cells = {std::move(name), count_cell(total.count), bar(total.total_ns, largest.total_ns),
                    bar(total.self_ns, largest.self_ns), duration_cell(total.total_ns / count)}};
}

std::vector<TableRow> shape_rows(std::vector<ShapeTotal> shapes, const TimeTotal& largest) {
  if (shapes.size() == 1 && shapes.front().inputs.empty()) return {};
  std::ranges::stable_sort(shapes, std::greater{}, [](const ShapeTotal& it) { return it.total.total_ns; });
  std::vector<TableRow> rows;
  TimeTotal rest;
  for (const ShapeTotal& shape : shapes) {
    if (rows.size() == kShapeRowLimit) {
      add_to(rest, shape.total);
      continue;
    }
    const QString inputs = display_text(shape.inputs);
    const Cell name = inputs.isEmpty() ? Cell{.text = "no tensor inputs", .tone = Tone::Derived}
                                       : Cell{.text = inputs, .tooltip = inputs};
    rows.push_back(total_row("shape " + inputs, name, shape.total, largest));
  }
  if (rest.count > 0) {
    const Cell name{.text = count_of(shapes.size() - kShapeRowLimit, "other shape"), .tone = Tone::Derived};
    rows.push_back(total_row("rest", name, rest, largest));
  }
  return rows;
}

std::vector<TableRow> name_rows(const Catalog& catalog, std::vector<ShapeTotal> shapes) {
  std::map<std::pair<StringId, bool>, NameTotal> names;
  TimeTotal largest;
  for (ShapeTotal& shape : shapes) {
    NameTotal& name = names[{shape.name, shape.is_range}];
    add_to(name.total, shape.total);
    largest.total_ns = std::max(largest.total_ns, name.total.total_ns);
    largest.self_ns = std::max(largest.self_ns, name.total.self_ns);
    name.shapes.push_back(std::move(shape));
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
    rows.push_back(total_row(name.note + ' ' + text, name, totals.total, largest));
    rows.back().children = shape_rows(std::move(totals.shapes), largest);
  }
  return rows;
}

Table operator_table(const ViewState& state, const std::stop_token& stop) {
  if (!state.process || state.process->totals.spans == 0) {
    return empty_table(state, "No operators", QString("They are recorded in detailed steps. ") + kDetailHint);
  }
  const Process& process = *state.process;
  const Scope scope = scope_of(state);
  if (!scope.recorded) return unrecorded_table(scope);

  const ModuleId module = state.selection.module;
  Table table;
  table.rows =
      name_rows(process.catalog, totals_by_shape(process, scope.time.value_or(kAllTime), module, stop));
  table.caption = scope.name + (scope.time ? "" : ", detailed steps only") + scope.caveat;
  if (module != ModuleId::None) {
    table.caption += QStringLiteral(" · inside ") + display_text(process.catalog.module_label(module));
  }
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
         scope_of(before).caveat == scope_of(now).caveat;
}

}  // namespace

OperatorTable::OperatorTable(Session& session, QWidget* parent)
    : TablePanel(session, operator_columns(), operator_table, parent) {
  refresher().skip_when(same_totals);
  sort_by(kSelfColumn, Qt::DescendingOrder);
}

void OperatorTable::activate(const QModelIndex& row) {
  const QModelIndex named = row.parent().isValid() ? row.parent() : row;
  session().set_search_text(named.data().toString());
  Q_EMIT search_requested();
}

}  // namespace stepscope
