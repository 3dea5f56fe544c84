// The lineage view and the inspector's life of a tensor, on a real capture.
#include "widgets/lineage/lineage_view.h"

#include <QClipboard>
#include <QCompleter>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QListView>
#include <QMessageBox>
#include <QProcess>
#include <QPushButton>
#include <QSignalSpy>
#include <QTemporaryDir>
#include <QToolButton>
#include <QXmlStreamReader>

#include <random>

#include "model/sources/source.h"
#include "tests/widgets/shared/chart_driver.h"
#include "widgets/inspector/inspector.h"
#include "widgets/lineage/graph_cache.h"
#include "widgets/lineage/graph_canvas.h"

namespace stepscope {
namespace {

constexpr const char* kWeight = "body.20.0.weight";

struct User {
  explicit User(const SnapshotPtr& snapshot, QSize size = {2400, 700}) {
    session.set_snapshot(snapshot);
    show_at(view, size);
    finish_jobs();
  }

  const Picture& picture() const { return *canvas.picture(); }
  const PictureNode& focus() const { return picture().nodes[picture().focus]; }
  QString label(const char* name) const { return view.findChild<QLabel*>(name)->text(); }
  QPoint place_of(const QRectF& area) const { return canvas.on_screen(area).center().toPoint(); }
  QPoint place_of(const NodeKey& key) const { return place_of(picture().nodes[*picture().find(key)].area); }

  // The last with that title or note.
  std::optional<PictureNode> node(const QString& text) const {
    std::optional<PictureNode> found;
    for (const PictureNode& each : picture().nodes) {
      if (each.title == text || each.note == text) found = each;
    }
    return found;
  }

  void type(const QString& text) {
    field.setText(text);
    QTest::keyClick(&field, Qt::Key_Return);
    finish_jobs();
  }
  void press(Qt::Key key) {
    QTest::keyClick(&canvas, key);
    finish_jobs();
  }
  void click(QPoint point) {
    click_at(canvas, point);
    finish_jobs();
  }
  void push(const char* button) const {
    QTest::mouseClick(view.findChild<QToolButton*>(button), Qt::LeftButton);
    finish_jobs();
  }
  void save(const QString& path) const {
    push("save");
    auto* line = view.findChildren<QFileDialog*>().back()->findChild<QLineEdit*>();
    line->setText(path);
    QTest::keyClick(line, Qt::Key_Return);
    QCoreApplication::processEvents();
    finish_jobs();
  }

  Session session;
  LineageView view{session};
  GraphCanvas& canvas = *view.findChild<GraphCanvas*>();
  QLineEdit& field = *view.findChild<QLineEdit*>();
};

QByteArray contents_of(const QString& path) {
  QFile file(path);
  return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

void check_layout(const Picture& picture) {
  for (const PictureNode& node : picture.nodes) {
    QVERIFY(picture.bounds.contains(node.area));
    if (node.box) QVERIFY(picture.boxes[*node.box].area.contains(node.area));
    for (const PictureNode& other : picture.nodes)
      QVERIFY(&other == &node || !other.area.intersects(node.area));
  }
  for (const PictureEdge& edge : picture.edges) {
    QVERIFY(picture.nodes[edge.from].area.adjusted(-3, -3, 3, 3).contains(edge.curve.front()));
    QVERIFY(picture.nodes[edge.to].area.adjusted(-3, -3, 3, 3).contains(edge.curve.back()));
  }
}

}  // namespace

class LineageViewTest : public QObject {
  Q_OBJECT

  QTemporaryDir folder_;
  SnapshotPtr run_;

 private Q_SLOTS:
  void initTestCase() {
    const QString capture = folder_.filePath("run.stepscope");
    QCOMPARE(QProcess::execute("stepscope", {"run", "--no-gui", "-o", capture, TRAINER_SCRIPT}), 0);
    Store store;
    read_source(capture.toStdString(), store);
    run_ = store.snapshot();
  }

  void with_nothing_selected_it_says_what_it_shows() {
    const User user(run_);
    QCOMPARE(user.label("caption"), QStringLiteral("Step 2 · <b>&head.bias.grad (no tensor is selected)"));
    QVERIFY(user.session.selection() == Selection{});
  }

  void a_parameter_opens_on_its_gradient_and_its_update() {
    User user(run_);
    user.session.select_parameter(parameter_named(*user.session.process(), kWeight), 1);
    finish_jobs();
    QCOMPARE(user.focus().note, kWeight + QString(".grad"));
    QVERIFY(user.focus().category == MemoryCategory::Gradient);
    const auto origin = user.node("AddmmBackward0");
    const auto updated = user.node(kWeight);
    QVERIFY(origin && updated && user.node("aten::_foreach_addcdiv_"));
    QVERIFY(updated->flow == Flow::InPlace && updated->category == MemoryCategory::Parameter);
    QVERIFY(origin->area.right() < user.focus().area.left() &&
            user.focus().area.right() < updated->area.left());
    QVERIFY(std::ranges::count(user.picture().nodes, Flow::View, &PictureNode::flow) > 0);
    QVERIFY(!user.node("body.19.0.weight.exp_avg"));

    user.session.select_step(2);
    finish_jobs();
    QVERIFY(user.label("caption").startsWith(QStringLiteral("Step 2 · ") + kWeight));
  }

  void a_click_selects_and_only_a_double_click_moves_the_graph() {
    User user(run_);
    user.type(kWeight);
    const auto before = user.canvas.picture();
    const PictureNode origin = *user.node("AddmmBackward0");
    const QPoint place = user.place_of(origin.key);
    const QSignalSpy reveals(&user.session, &Session::reveal_requested);
    QVERIFY(tooltip_at(user.canvas, place).contains("body.20.0"));
    user.click(place);
    const Process& process = *user.session.process();
    QVERIFY(process.span_name(process.find_span(user.session.selection().span)->span) == "AddmmBackward0");
    QCOMPARE(reveals.size(), 1);
    QVERIFY(user.canvas.picture() == before && user.place_of(origin.key) == place);

    user.press(Qt::Key_Left);
    const NodeKey input = user.canvas.marked_node()->key;
    QVERIFY(input.kind == Shape::Tensor && user.session.selection().tensor != TensorId::None);
    QVERIFY(user.canvas.picture() == before);
    QTest::mouseDClick(&user.canvas, Qt::LeftButton, {}, user.place_of(input));
    finish_jobs();
    QVERIFY(user.focus().key == input);
    user.session.go_back();
    finish_jobs();
    QVERIFY(user.focus().key == origin.key);
  }

  void expanding_and_collapsing_keep_their_node_in_place() {
    User user(run_);
    user.type(kWeight);
    const NodeKey gradient = user.focus().key;
    const QPoint place = user.place_of(gradient);
    std::size_t count = user.picture().nodes.size();
    user.press(Qt::Key_BracketLeft);
    QVERIFY(user.picture().nodes.size() > count);
    count = user.picture().nodes.size();
    QVERIFY((user.place_of(gradient) - place).manhattanLength() <= 2);

    user.push("fit");
    user.click(user.place_of(user.focus().handles[raw(Side::Downstream)].area));
    QCOMPARE(user.focus().handles[raw(Side::Downstream)].hidden, 0U);
    QVERIFY(user.picture().nodes.size() > count);
    count = user.picture().nodes.size();

    user.push("fit");
    const PictureBox box = user.picture().boxes[*user.focus().box];
    user.click(user.place_of(box.title_area()));
    QVERIFY(!user.picture().find(gradient) && user.picture().find(box.key));
    user.click(user.place_of(box.key));
    QCOMPARE(user.picture().nodes.size(), count);
  }

  void any_exploration_stays_tidy_and_bounded() {
    User user(run_);
    user.type(kWeight);
    std::mt19937 random(1);
    const std::array keys{Qt::Key_BracketLeft, Qt::Key_BracketLeft, Qt::Key_BracketRight, Qt::Key_Left,
                          Qt::Key_Right,       Qt::Key_Down,        Qt::Key_Up,           Qt::Key_C};
    for (int turn = 0; turn < 80; ++turn) {
      user.press(keys[random() % keys.size()]);
      QVERIFY(user.canvas.picture() && user.canvas.marked_node());
      check_layout(user.picture());
    }
    user.type("body.0.0.weight");
    for (int turn = 0; turn < 200 && user.label("error").isEmpty(); ++turn) user.press(Qt::Key_BracketLeft);
    QCOMPARE(user.picture().nodes.size(), Exploration::kMostNodes);
    QVERIFY(user.label("error").contains("Double-click"));
  }

  void a_small_view_opens_readable_and_can_be_moved() {
    User user(run_, {700, 220});
    user.type(kWeight);
    const auto focus = [&] { return user.canvas.on_screen(user.focus().area); };
    const QRectF opening = focus();
    QVERIFY(QRectF(user.canvas.rect()).contains(opening) &&
            opening.width() > 0.8 * user.focus().area.width());
    drag(user.canvas, {300, 80}, {340, 70});
    QCOMPARE(focus(), opening.translated(40, -10));
    const QPoint anchor = focus().center().toPoint();
    turn_wheel(user.canvas, anchor, 2);
    QVERIFY(focus().width() > opening.width() && (focus().center() - anchor).manhattanLength() < 2);
    user.press(Qt::Key_0);
    QVERIFY(QRectF(user.canvas.rect())
                .adjusted(-1, -1, 1, 1)
                .contains(user.canvas.on_screen(user.picture().bounds)));
    user.press(Qt::Key_F);
    QCOMPARE(focus(), opening);
  }

  void the_field_completes_finds_and_explains() {
    User user(run_);
    user.view.activateWindow();
    user.field.setFocus();
    QVERIFY(eventually([&] { return user.field.hasFocus(); }));
    QTest::keyClicks(&user.field, "20.0.weight.exp_avg_");
    QAbstractItemView* popup = user.field.completer()->popup();
    QTest::keyClick(popup, Qt::Key_Down);
    QTest::keyClick(popup, Qt::Key_Return);
    finish_jobs();
    QCOMPARE(user.focus().note, kWeight + QString(".exp_avg_sq"));

    user.type(kWeight + QString(" v0"));
    const QString title = user.focus().title;
    QVERIFY(title.contains(" v0 "));
    for (const char* wrong : {"body.20.0.wieght", "#999999", "#x", "body.20.0.weight v9"}) {
      user.type(wrong);
      QVERIFY2(user.label("error").contains(';'), wrong);
      QCOMPARE(user.focus().title, title);
    }
    user.type(title.section(' ', 0, 0));
    QVERIFY(user.label("error").isEmpty() && user.focus().title.contains(" v1 "));
  }

  void a_tensor_of_another_step_is_offered_there() {
    User user(run_);
    user.session.select_step(0);
    user.type("body.20.0.bias.grad");
    user.session.select_tensor(std::ranges::find_if(user.picture().nodes, [](const PictureNode& node) {
                                 return node.key.kind == Shape::Tensor &&
                                        node.subject.parameter == ParameterId::None;
                               })->subject.tensor);
    user.session.select_step(2);
    finish_jobs();
    QVERIFY(user.canvas.message().endsWith("is not used in step 2"));
    user.push("offer");
    QCOMPARE(user.session.selection().step, 0);
    QCOMPARE(user.focus().subject.tensor, user.session.selection().tensor);
  }

  void a_tensor_inside_an_operator_is_found_too() {
    User user(run_);
    const Process& process = *user.session.process();
    TensorId inner{};
    for (const auto& [key, lane] : process.lanes) {
      if (key.depth != 2) continue;
      lane.for_each(process.history.steps[1].time, [&](const SpanView& view) {
        if (process.span_name(view.span) == "aten::expand") inner = view.outputs.front().tensor;
        return inner == TensorId::None;
      });
    }
    user.session.select_step(1);  // A view of a weight has the same ID in every step.
    user.type(QString::number(raw(inner)));
    QCOMPARE(user.focus().subject.tensor, inner);
    QCOMPARE(user.session.selection().step, 1);
  }

  void a_live_run_leaves_the_picture_alone_and_a_light_step_offers_another() {
    User user(nullptr);
    user.session.set_live(true);
    finish_jobs();
    QCOMPARE(user.canvas.message(), "Waiting for the first step");
    Feed feed(user.session);
    feed.add_steps(2);
    finish_jobs();
    QVERIFY(user.label("caption").startsWith("Step 1 "));
    drag(user.canvas, {300, 80}, {340, 70});
    const QPoint place = user.place_of(user.focus().key);
    feed.add_steps(10);
    finish_jobs();
    QVERIFY(user.label("caption").startsWith("Step 1 ") && user.place_of(user.focus().key) == place);
    user.push("offer");
    QVERIFY(user.label("caption").startsWith("Step 10 "));

    user.session.select_step(7);
    finish_jobs();
    QCOMPARE(user.canvas.message(), "Step 7 was recorded without operators");
    user.push("offer");
    QVERIFY(user.label("caption").startsWith("Step 5 "));
    user.session.set_snapshot(nullptr);
    QVERIFY(!user.canvas.picture());
  }

  void an_incomplete_graph_is_not_kept_once_the_rest_has_come() {
    const Process& whole = *run_->processes.front();
    Process part = whole;
    part.lanes.clear();
    part.missing_detail =
        std::make_shared<MissingDetail>(MissingDetail{.availability = Availability::Dropped});
    forget_cached_lineage();
    QVERIFY(!cached_lineage(part, 1, {})->complete());
    QVERIFY(cached_lineage(whole, 1, {})->complete());
  }

  void saving_keeps_names_as_text_and_asks_before_replacing() {
    const User user(run_);
    const QString svg = folder_.filePath("graph.svg");
    user.save(svg);
    QStringList texts;
    QXmlStreamReader reader(contents_of(svg));
    while (!reader.atEnd()) {
      if (reader.readNext() == QXmlStreamReader::Characters) texts << reader.text().toString().trimmed();
    }
    QVERIFY(!reader.hasError());
    QVERIFY(texts.contains("<b>&head.bias.grad") && texts.contains("AddmmBackward0"));

    const QString png = folder_.filePath("graph.png");
    QVERIFY(QFile::copy(svg, png));
    for (const auto answer : {QMessageBox::Cancel, QMessageBox::Yes}) {
      QCOMPARE(contents_of(png), contents_of(svg));
      user.save(png);
      user.view.findChildren<QMessageBox*>().back()->button(answer)->click();
      finish_jobs();
    }
    QVERIFY(QImage(png).width() > user.picture().bounds.width());
    user.save(folder_.filePath("graph.pdf"));
    QVERIFY(user.label("error").contains(".svg or .png") && !QFile::exists(folder_.filePath("graph.pdf")));
  }

  void the_inspector_tells_a_life_with_links() {
    User user(run_);
    Inspector inspector(user.session);
    show_at(inspector, {600, 900});
    user.session.select_step(1);
    user.type(kWeight + QString(".grad"));
    const QString words = inspector.toPlainText().remove(QChar(0x200B)).simplified();
    for (const char* fact : {"Category gradient", "256 B in its storage", "Allocated AddmmBackward0",
                             "Read aten::_foreach_lerp_", "Freed at "}) {
      QVERIFY2(words.contains(fact), qPrintable(fact + (" in " + words)));
    }
    inspector.selectAll();
    inspector.copy();
    inspector.moveCursor(QTextCursor::Start);
    const QString copied = QGuiApplication::clipboard()->text();
    QVERIFY(copied.contains("aten::_foreach_lerp_") && !copied.contains(QChar(0x200B)));
    const TensorId gradient = user.session.selection().tensor;
    const auto click_link = [&](const QString& text) {
      QTextCursor cursor = inspector.document()->find(text);
      cursor.setPosition(cursor.selectionStart() + 1);
      click_at(*inspector.viewport(), inspector.cursorRect(cursor).center());
      finish_jobs();
    };
    click_link("lerp");
    const Process& process = *user.session.process();
    QVERIFY(process.span_name(process.find_span(user.session.selection().span)->span) ==
            "aten::_foreach_lerp_");
    QCOMPARE(user.session.selection().tensor, gradient);
    click_link("step 2");
    QVERIFY(user.session.selection().moment_ns && user.session.selection().step == 2);
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::LineageViewTest)
#include "lineage_view_test.moc"
