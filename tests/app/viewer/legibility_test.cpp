// Every page of every view can be read: by eye on a small screen, and by a screen reader.
#include <QAccessible>
#include <QComboBox>
#include <QScrollBar>
#include <QTabBar>
#include <QTextBrowser>

#include <typeinfo>

#include "app/viewer/look.h"
#include "tests/app/viewer/scratch_runs.h"
#include "tests/app/viewer/window_driver.h"
#include "tests/support/gpu_script.h"
#include "tests/support/simulated_job.h"

namespace stepscope {
namespace {

using Check = bool (*)(QWidget&);

bool is_clipped(QWidget& widget) {
  if (const auto* label = qobject_cast<QLabel*>(&widget)) {
    if (label->wordWrap()) return label->height() < label->heightForWidth(label->width());
    const QString needed =
        label->objectName() == "overhead" ? label->text().section(',', 0, 0) : label->text();
    return label->contentsRect().width() < label->fontMetrics().horizontalAdvance(needed);
  }
  if (const auto* button = qobject_cast<QAbstractButton*>(&widget))
    return !button->text().isEmpty() &&
           button->width() < std::min(button->sizeHint().width(), button->maximumWidth());
  if (const auto* field = qobject_cast<QLineEdit*>(&widget))
    return field->width() < field->fontMetrics().horizontalAdvance(field->placeholderText());
  if (const auto* table = qobject_cast<QTreeView*>(&widget))
    return table->header()->length() > table->viewport()->width();
  const bool shows_words = qobject_cast<QTabBar*>(&widget) || qobject_cast<QComboBox*>(&widget);
  return shows_words && widget.width() < widget.sizeHint().width();
}

bool lacks_a_name(QWidget& widget) {
  const bool is_control = widget.focusPolicy() != Qt::NoFocus && !widget.focusProxy();
  const bool paints_itself =
      QString(typeid(widget).name()).contains("stepscope") && !widget.findChild<QWidget*>();
  if (!is_control && !paints_itself) return false;
  if (qobject_cast<QComboBox*>(&widget))
    return widget.accessibleName().isEmpty();  // Qt would give its value.
  const QString name = QAccessible::queryAccessibleInterface(&widget)->text(QAccessible::Name);
  return std::ranges::none_of(name, [](QChar each) { return each.isLetter(); });
}

QString place_of(const QWidget& widget) {
  QString place =
      QString("%1 '%2'").arg(widget.metaObject()->className(), widget.property("text").toString());
  for (const QWidget* each = &widget; each; each = each->parentWidget()) {
    if (!each->objectName().isEmpty()) place += " in " + each->objectName();
  }
  return place;
}

SnapshotPtr one_kernel() {
  GpuScript script;
  script.op("", {0, us(200)}, GpuScript::kEncoder, SpanKind::ModuleForward);
  script.launch("aten::addmm", {us(50), us(150)}, "gemm", {us(500), us(900)}, GpuScript::kEncoder);
  script.end_step(us(1000));
  return script.finish(us(1000));
}

}  // namespace

class LegibilityTest : public QObject, ScratchRuns {
  Q_OBJECT

  // On the start page, and on each page of each view of a run, of a job of two ranks and of work on a GPU.
  QStringList faults_everywhere(QSize size, Check is_faulty) const {
    WindowDriver user(settings());
    user.window.resize(size);
    QStringList faults;
    const auto look = [&] {
      for (int round = 0; round < 2; ++round) {  // A job's result may change the layout.
        QVERIFY(user.settle());
        QCoreApplication::processEvents();
      }
      QCOMPARE(user.window.size(), size);
      for (QWidget* widget : user.window.findChildren<QWidget*>()) {
        if (widget->isVisible() && !widget->visibleRegion().isEmpty() && is_faulty(*widget))
          faults << place_of(*widget);
      }
    };
    const auto look_at_pages = [&](const QString& title) {
      user.window.workspace().bring_up(title);
      look();
      QWidget* view = user.window.workspace().view(title);
      for (const QString& page : view->property("page_names").toStringList()) {
        QMetaObject::invokeMethod(view, "show_page", Q_ARG(QString, page));
        look();
      }
    };
    look();
    if (!user.open({capture_})) return {"the capture did not open"};
    user.window.session().select_step(3);
    for (const QString& title : Workspace::view_titles()) look_at_pages(title);
    user.window.session().set_snapshot(simulated_job(4, {}));
    look_at_pages("Ranks");
    user.window.session().set_snapshot(one_kernel());
    for (const char* title : {"GPU", "Modules", "Operators"}) look_at_pages(title);
    user.window.close_run();
    look();  // Now with a recent capture.
    faults.removeDuplicates();
    return faults;
  }

 private Q_SLOTS:
  static void initTestCase() { choose_font(); }
  void init() { begin_afresh(); }

  void no_text_is_clipped_data() {
    QTest::addColumn<QSize>("size");
    QTest::newRow("1366x768") << QSize(1366, 768);
    QTest::newRow("1920x1080 at 200%") << QSize(960, 540);
  }

  void no_text_is_clipped() {
    QFETCH(const QSize, size);
    if (size.width() < kRoomyWidth && QFontInfo(QApplication::font()).family().startsWith("DejaVu"))
      QSKIP("The only font here is too wide for this size");
    const QStringList clipped = faults_everywhere(size, is_clipped);
    QVERIFY2(clipped.isEmpty(), qPrintable(clipped.join('\n')));
  }

  void every_control_and_chart_has_an_accessible_name() {
    const QStringList nameless = faults_everywhere({1366, 768}, lacks_a_name);
    QVERIFY2(nameless.isEmpty(), qPrintable(nameless.join('\n')));
  }

  void a_column_that_does_not_fit_can_be_chosen() {
    WindowDriver user(settings());
    QVERIFY(user.open({capture_}));
    const QTreeView& modules = user.rows("Modules").view();
    const auto shown_count = [&] {
      return modules.header()->count() - modules.header()->hiddenSectionCount();
    };
    const int fitting = shown_count();
    QVERIFY(!user.action("Activations")->isChecked());
    user.action("Activations")->trigger();
    QCOMPARE(shown_count(), fitting + 1);
    QVERIFY(modules.horizontalScrollBar()->value() > 0);
  }

  void the_sheet_of_keys_fits_the_window_and_has_every_shortcut() {
    WindowDriver user(settings());
    user.window.resize(960, 540);
    user.press(Qt::Key_F1);
    const auto* sheet = user.dialog<QDialog>();
    QVERIFY(sheet && user.window.rect().contains(sheet->rect()));
    const QString text = sheet->findChild<QTextBrowser*>()->toPlainText();
    for (const QAction* action : user.window.findChildren<QAction*>()) {
      const QString keys = action->shortcut().toString(QKeySequence::NativeText);
      QVERIFY2(keys.isEmpty() || text.contains('\n' + keys + '\n'), qPrintable(keys));
    }
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::LegibilityTest)
#include "legibility_test.moc"
