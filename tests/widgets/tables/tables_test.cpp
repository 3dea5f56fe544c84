#include <QLineEdit>
#include <QScrollBar>
#include <QSignalSpy>
#include <QToolButton>

#include <cmath>
#include <random>

#include "model/analysis/span_queries.h"
#include "model/analysis/units.h"
#include "model/store/store.h"
#include "tests/support/synthetic_run.h"
#include "tests/widgets/tables/shown_rows.h"
#include "widgets/autograd/autograd_log.h"
#include "widgets/inspector/inspector.h"
#include "widgets/modules/module_tree.h"
#include "widgets/operators/operator_table.h"
#include "widgets/optimizers/optimizer_tree.h"
#include "widgets/shared/theme.h"
#include "widgets/tables/row_view.h"

namespace stepscope {
namespace {

enum ModuleColumn : std::uint8_t { kForward = 3, kBackward, kNorm, kParameters, kCalls };

QString duration(std::int64_t duration_ns) { return QString::fromStdString(duration_text(duration_ns)); }

// A view on a run that the test advances.
template <typename View>
struct Bench {
  explicit Bench(std::int64_t steps, const SyntheticOptions& options = {}) : run(options) {
    if constexpr (std::is_base_of_v<TablePanel, View>) rows().attach_testers();
    advance(steps);
    view.resize(900, 700);
    view.show();
    settle();
  }

  void advance(std::int64_t steps) {
    run.add_steps(store, steps);
    session.set_snapshot(store.snapshot());
  }

  void settle() {
    QVERIFY(eventually([] { return !BackgroundJob::any_busy(); }));
  }
  ShownRows rows() const { return ShownRows(view); }
  const Process& process() const { return *session.process(); }
  const Cell& cell(const QString& path, int column) const {
    const QModelIndex index = static_cast<RowView&>(rows().view()).to_rows(rows().at(path));
    return static_cast<const KeyedTreeModel*>(index.model())->cell(index.siblingAtColumn(column));
  }

  SyntheticRun run;
  Store store;
  Session session;
  View view{session};
};

std::vector<TableRow> random_rows(std::mt19937& random, int depth) {
  std::vector<TableRow> rows(random() % 7);
  for (TableRow& row : rows) {
    row.key = QString::number(random() % 9);  // Some are equal, which a damaged capture may bring about.
    row.cells = {{.text = row.key}, {.text = QString::number(random() % 3)}};
    if (depth > 0) row.children = random_rows(random, depth - 1);
  }
  return rows;
}

QStringList lines_of(const std::vector<TableRow>& rows) {
  QStringList lines;
  for (const TableRow& row : rows)
    lines << row.cells[0].text + '|' + row.cells[1].text << lines_of(row.children);
  return lines;
}

void click_link(Inspector& inspector, const QString& text) {
  QTextCursor cursor = inspector.document()->find(text);
  while (!cursor.isNull() && !cursor.charFormat().isAnchor())
    cursor = inspector.document()->find(text, cursor);
  QVERIFY2(!cursor.isNull(), qPrintable(inspector.toPlainText()));
  cursor.setPosition(cursor.selectionStart() + 1);
  QTest::mouseClick(inspector.viewport(), Qt::LeftButton, {}, inspector.cursorRect(cursor).center());
}

QString words_of(const Inspector& inspector) {
  return inspector.toPlainText().remove(QChar(0x200B)).simplified();
}

}  // namespace

class TablesTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void initTestCase() { apply_theme(ThemeChoice::Light); }

  void model_reaches_any_tree_from_any_other() {
    QWidget panel;
    KeyedTreeModel model({{"Key"}, {"Value"}}, nullptr);
    RowView view(model, &panel);
    const ShownRows rows(panel);
    rows.attach_testers();
    std::mt19937 random(7);
    for (int round = 0; round < 60; ++round) {
      const QPersistentModelIndex held = model.index(0, 0);
      const QString held_key = held.data().toString();
      const std::vector<TableRow> wanted = random_rows(random, 1);
      model.set_rows(wanted);
      QCOMPARE(rows.all(), lines_of(wanted));
      if (held.isValid()) QCOMPARE(held.data().toString(), held_key);
    }
  }

  void module_times_are_the_mean_of_detailed_steps_or_the_selected_one() {
    Bench<ModuleTree> bench(12);
    const ModuleId head = module_named(bench.process(), "head");
    const auto total_in = [&](std::int64_t step) {
      return totals_in(bench.process(), bench.process().history.steps[step].time).modules[head];
    };
    std::int64_t sum_ns = 0;
    for (const std::int64_t step : {0, 1, 2, 3, 4, 5, 10}) sum_ns += total_in(step).forward_ns;
    QVERIFY(bench.rows().caption().startsWith("Mean of 7 detailed steps"));
    QCOMPARE(bench.cell("TinyNet/head", kForward).rank, std::floor(static_cast<double>(sum_ns) / 7));
    QCOMPARE(bench.rows().text("TinyNet/head", kCalls), "1");

    bench.session.select_step(2);
    bench.settle();
    QCOMPARE(bench.rows().text("TinyNet/head", kBackward), duration(total_in(2).backward_ns));
    const Cell& container = bench.cell("TinyNet/blocks", kForward);
    QCOMPARE(container.rank,
             *bench.cell("TinyNet/blocks/0", kForward).rank + *bench.cell("TinyNet/blocks/1", kForward).rank);
    QVERIFY(container.tooltip.contains("sum of its children"));

    bench.session.select_step(8);
    bench.settle();
    QCOMPARE(bench.cell("TinyNet/head", kForward).tone, Tone::Absent);
    QCOMPARE(bench.cell("TinyNet/head", kNorm).tone, Tone::Value);
  }

  void module_counts_and_norms_take_a_tied_weight_once() {
    Bench<ModuleTree> bench(5);
    QCOMPARE(bench.rows().text("TinyNet", kParameters), "6,400");
    QCOMPARE(bench.rows().text("TinyNet/head", kParameters), "3,200");
    QCOMPARE(*bench.cell("TinyNet", kNorm).rank, *bench.process().history.steps[4].gradient_norm);
    QCOMPARE(bench.rows().text("TinyNet/unused/weight", kNorm), "None");
    QCOMPARE(bench.rows().text("TinyNet/blocks/0/norm/running_mean", kNorm), "buffer");

    bench.advance(1);
    QVERIFY(eventually([&] { return bench.rows().text("TinyNet/blocks/0", kNorm) == "NaN"; }));
    QCOMPARE(bench.cell("TinyNet/blocks/0", kNorm).tone, Tone::NonFinite);
    QCOMPARE(bench.cell("TinyNet/blocks/1", kNorm).tone, Tone::Value);
    const auto& line = bench.cell("TinyNet/blocks/0/linear/weight", kNorm).sparkline;
    QCOMPARE(std::ranges::max_element(line, {}, &Extent::maximum) - line.begin(), 3);
  }

  void a_module_that_is_gone_keeps_its_size() {
    Bench<ModuleTree> bench(1);
    Definitions changes;
    for (const char* path : {"unused.weight", "blocks.0.linear.bias"}) {
      changes.parameters.push_back(
          *bench.process().catalog.parameter(parameter_named(bench.process(), path)));
      changes.parameters.back().removed = true;
    }
    bench.store.add(SyntheticRun::stream(), changes);
    bench.advance(0);
    QVERIFY(eventually([&] { return bench.rows().text("TinyNet/blocks/0/linear", kParameters) == "1,024"; }));
    QCOMPARE(bench.rows().text("TinyNet/unused", kParameters), "1,024");
  }

  void what_the_user_did_survives_new_steps() {
    Bench<ModuleTree> bench(1, {.blocks = 6});
    bench.view.resize(900, 200);
    const ShownRows rows = bench.rows();
    rows.view().collapse(rows.at("TinyNet/blocks"));
    rows.view().expand(rows.at("TinyNet/blocks"));
    rows.click(rows.at("TinyNet/blocks/4"));
    QTest::keyClick(&rows.view(), Qt::Key_Right);
    QTest::keyClick(&rows.view(), Qt::Key_Down);
    QCOMPARE(bench.session.selection().module, module_named(bench.process(), "blocks.4.norm"));
    bench.settle();
    rows.view().verticalScrollBar()->setValue(2);
    for (int step = 1; step < 4; ++step) {
      bench.advance(1);
      QVERIFY(eventually([&] { return rows.caption().endsWith(QString("step %1").arg(step)); }));
    }
    QVERIFY(rows.view().isExpanded(rows.at("TinyNet/blocks/4")));
    QCOMPARE(rows.selected(), "norm");
    QCOMPARE(rows.view().verticalScrollBar()->value(), 2);
  }

  void a_selection_made_elsewhere_is_brought_into_view() {
    Bench<ModuleTree> bench(2);
    bench.session.select_parameter(parameter_named(bench.process(), "blocks.1.linear.bias"));
    bench.settle();
    QCOMPARE(bench.rows().selected(), "bias");
    QVERIFY(bench.rows().view().isExpanded(bench.rows().at("TinyNet/blocks/1/linear")));
    bench.session.clear_selection();
    bench.settle();
    QCOMPARE(bench.rows().selected(), "");
  }

  void sorting_keeps_blanks_last_and_returns_to_model_order() {
    Bench<ModuleTree> bench(6);
    const ShownRows rows = bench.rows();
    const QStringList model_order{"embed", "blocks", "head", "unused"};
    QCOMPARE(rows.names(rows.at("TinyNet")), model_order);
    rows.click_header(kNorm);
    QCOMPARE(rows.names(rows.at("TinyNet")), QStringList({"blocks", "embed", "head", "unused"}));
    rows.click_header(kNorm);
    QCOMPARE(rows.names(rows.at("TinyNet")), QStringList({"embed", "head", "blocks", "unused"}));
    rows.click_header(kNorm);
    QCOMPARE(rows.names(rows.at("TinyNet")), model_order);
  }

  void a_filter_opens_the_way_to_matches_and_leaves_no_trace() {
    Bench<ModuleTree> bench(2);
    const ShownRows rows = bench.rows();
    rows.click(rows.at("TinyNet/head"));
    const Selection before = bench.session.selection();
    auto* filter = bench.view.findChild<QLineEdit*>();
    QTest::keyClicks(filter, "batchnorm");
    QCOMPARE(rows.names(rows.at("TinyNet/blocks/1")), QStringList("norm"));
    QVERIFY(rows.view().isExpanded(rows.at("TinyNet/blocks/1")));
    filter->setText("blocks.0.linear.b");
    QCOMPARE(rows.all().size(), 5);
    filter->clear();
    QVERIFY(rows.view().isExpanded(rows.at("TinyNet/blocks")));
    QVERIFY(!rows.view().isExpanded(rows.at("TinyNet/blocks/1")));
    QVERIFY(bench.session.selection() == before);
    QCOMPARE(rows.selected(), "head");
  }

  void a_hidden_view_does_no_work() {
    Bench<ModuleTree> bench(1);
    bench.view.hide();
    const QString before = bench.rows().caption();
    bench.advance(1);
    QVERIFY(eventually([] { return !BackgroundJob::any_busy(); }));  // The memory analysis serves all views.
    QCOMPARE(bench.rows().caption(), before);
    bench.session.select_step(1);
    QVERIFY(!BackgroundJob::any_busy());
    bench.view.show();
    bench.settle();
    QCOMPARE(bench.rows().caption(), "Step 1");
  }

  void an_empty_view_says_why() {
    Bench<OptimizerTree> bench(0);
    const auto& view = static_cast<RowView&>(bench.rows().view());
    QCOMPARE(view.empty_title(), "No optimizers");
    bench.session.set_live(true);
    QVERIFY(eventually([&] { return view.empty_title() == "Waiting for the first step"; }));
    bench.advance(1);
    QVERIFY(eventually([&] { return bench.rows().names() == QStringList("AdamW"); }));
  }

  void optimizers_show_the_values_of_the_current_step() {
    Bench<OptimizerTree> bench(6);
    const ShownRows rows = bench.rows();
    QCOMPARE(rows.text("AdamW/Group 0/lr", 1), "0.008333");
    QVERIFY(!bench.cell("AdamW/Group 0/lr", 1).sparkline.empty());
    QVERIFY(bench.cell("AdamW/Group 0/betas", 1).sparkline.empty());
    bench.session.select_step(3);
    bench.settle();
    QCOMPARE(rows.text("AdamW/Group 0/lr", 1), "0.01");

    const QString state = "AdamW/Group 0/params/embed.weight/exp_avg";
    QCOMPARE(rows.text(state, 1), "f32[100, 32]");
    rows.click(rows.at(state));
    QCOMPARE(rows.text(state, 2), QString("#%1").arg(raw(bench.session.selection().tensor)));
    QCOMPARE(bench.session.selection().parameter, parameter_named(bench.process(), "embed.weight"));
    rows.click(rows.at("AdamW/Group 1/weight_decay"));
    bench.settle();
    QCOMPARE(bench.session.selection().group, 1U);
    QCOMPARE(rows.selected(), "weight_decay");
  }

  void activating_an_optimizers_parameter_shows_the_weight() {
    Bench<OptimizerTree> bench(2);
    const QSignalSpy requests(&bench.session, &Session::view_requested);
    bench.rows().click(bench.rows().at("AdamW/Group 0/params/embed.weight"));
    QTest::keyClick(&bench.rows().view(), Qt::Key_Return);
    const BindingKey weight{parameter_named(bench.process(), "embed.weight"), BindingRole::Value};
    QCOMPARE(bench.session.selection().values, weight);
    QCOMPARE(requests.size(), 1);
  }

  void operators_follow_the_scope() {
    Bench<OperatorTable> bench(3);
    const ShownRows rows = bench.rows();
    bench.advance(9);
    QVERIFY(eventually([&] { return rows.text("aten::linear", 1) == "21"; }));
    QCOMPARE(rows.caption(), "Whole run, detailed steps only (sampled)");
    QCOMPARE(rows.text("aten::linear/f32[16, 32], f32[100, 32]", 1), "7");
    QCOMPARE(bench.cell("Optimizer.step#AdamW.step", 0).note, "range");
    QCOMPARE(rows.names().front(), "aten::mul");

    bench.session.select_step(1);
    bench.session.select_module(module_named(bench.process(), "blocks"));
    bench.settle();
    QCOMPARE(rows.text("aten::linear", 1), "2");
    QVERIFY(rows.caption().startsWith("Step 1") && rows.caption().endsWith("inside blocks"));

    const auto& steps = bench.process().history.steps;
    bench.session.select_range({steps[4].time.begin_ns, steps[7].time.end_ns});
    bench.settle();
    QCOMPARE(rows.text("aten::linear", 1), "4");
    QVERIFY(rows.caption().endsWith("inside blocks"));
    bench.session.select_module(ModuleId::None);
    bench.settle();
    QCOMPARE(rows.text("aten::var_mean", 1), "2");
    QVERIFY(rows.caption().contains("detailed parts only"));
    QTest::mouseClick(bench.view.findChild<QToolButton*>("offer"), Qt::LeftButton);
    bench.settle();
    QCOMPARE(rows.text("aten::var_mean", 1), "7");
  }

  void activating_an_operator_searches_for_it() {
    Bench<OperatorTable> bench(2);
    const QSignalSpy requests(&bench.view, &OperatorTable::search_requested);
    bench.session.select_step(1);
    bench.settle();
    bench.rows().click(bench.rows().at("aten::mm/f32[16, 32], f32[100, 32]"));
    QTest::keyClick(&bench.rows().view(), Qt::Key_Return);
    QCOMPARE(bench.session.search_text(), "aten::mm");
    QCOMPARE(requests.size(), 1);
    QCOMPARE(bench.session.selection().step, 1);
  }

  void the_autograd_log_keeps_to_detailed_steps() {
    Bench<AutogradLog> bench(2);
    const ShownRows rows = bench.rows();
    QCOMPARE(rows.names().front(), "Executing: VarMeanBackward0 with grad_outputs: [None,f32[]]");
    bench.advance(11);
    QVERIFY(eventually([&] { return rows.caption().startsWith("Step 10,"); }));
    const QModelIndex accumulation = rows.view().model()->index(3, 0);
    QCOMPARE(accumulation.siblingAtColumn(1).data().toString(), "blocks.1.linear.bias");
    rows.click(accumulation);
    QCOMPARE(bench.session.selection().parameter, parameter_named(bench.process(), "blocks.1.linear.bias"));
    QCOMPARE(bench.session.selection().step, 10);

    bench.session.select_step(7);
    bench.settle();
    QVERIFY(rows.names().isEmpty());
    QTest::mouseClick(bench.view.findChild<QToolButton*>("offer"), Qt::LeftButton);
    bench.settle();
    QCOMPARE(bench.session.selection().step, 5);
    QCOMPARE(rows.names().size(), 14);
  }

  void the_inspector_links_backward_to_forward_to_tensor() {
    Bench<Inspector> bench(6);
    QVERIFY(words_of(bench.view).contains("Command python train.py"));
    const auto nodes = backward_nodes_in(bench.process(), bench.process().history.steps[2].time);
    bench.session.select_span(bench.process().stream, nodes[2].span.ref());
    bench.settle();
    QVERIFY(words_of(bench.view).startsWith("BACKWARD NODE AddmmBackward0"));
    click_link(bench.view, "addmm");
    bench.settle();
    QVERIFY(bench.session.selection().span == nodes[2].span.forward);
    QVERIFY(words_of(bench.view).contains("f32[32, 32] blocks.1.linear.weight"));
    QVERIFY(words_of(bench.view).contains("Backward AddmmBackward0"));
    click_link(bench.view, "f32[32, 32]");
    bench.settle();
    QCOMPARE(bench.session.selection().parameter, parameter_named(bench.process(), "blocks.1.linear.weight"));
    QVERIFY(words_of(bench.view).contains("Read aten::linear"));
  }

  void the_inspector_shows_only_the_statistics_that_were_measured() {
    Bench<Inspector> bench(8);
    const ParameterId bias = parameter_named(bench.process(), "blocks.0.linear.bias");
    bench.session.select_parameter(bias, 5);
    bench.settle();
    for (const char* fact :
         {"Norm NaN", "NaN 1 Inf 0", "Zeros 2 of 32", "AdamW, group 1", "after any clipping"}) {
      QVERIFY2(words_of(bench.view).contains(fact), fact);
    }
    bench.session.select_parameter(bias, 7);
    bench.settle();
    QVERIFY(!words_of(bench.view).contains("Deviation"));
    bench.session.select_parameter(parameter_named(bench.process(), "embed.weight"));
    bench.settle();
    QVERIFY(words_of(bench.view).contains("Tied to head.weight"));
  }

  void names_are_never_markup() {
    const std::string name = "<h1>%1</h1><img src=x>\xff";
    Definitions renamed;
    renamed.modules.push_back({ModuleId{1}, ModuleId::None, name, "", name});
    Bench<Inspector> bench(1);
    ModuleTree tree(bench.session);
    tree.show();
    bench.store.add(SyntheticRun::stream(), renamed);
    bench.advance(1);
    bench.session.select_module(ModuleId{1});
    bench.settle();
    QVERIFY(words_of(bench.view).startsWith("MODULE <h1>%1</h1><img src=x>"));
    const QString tooltip = ShownRows(tree).view().model()->index(0, 0).data(Qt::ToolTipRole).toString();
    QVERIFY(tooltip.contains("&lt;h1&gt;") && !tooltip.contains("<img"));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::TablesTest)
#include "tables_test.moc"
