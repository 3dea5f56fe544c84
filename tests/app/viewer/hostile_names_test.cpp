// Markup in a capture's names must show as text in every label, cell and tooltip of the real window.
#include <QAbstractItemView>
#include <QClipboard>
#include <QHelpEvent>
#include <QPointer>
#include <QProcess>
#include <QTemporaryDir>
#include <QTextEdit>
#include <QToolTip>

#include "tests/app/viewer/window_driver.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr int kHoverSpacing = 23;

// Every text that Qt would take for markup, or might.
class Markup {
 public:
  void gather(QWidget& root) {
    const QList<QWidget*> found = root.findChildren<QWidget*>();
    // A tooltip is a child too, and the next one deletes it.
    for (const QPointer<QWidget>& watched : QList<QPointer<QWidget>>(found.begin(), found.end())) {
      QWidget* widget = watched.data();
      if (widget == nullptr) continue;
      texts << widget->toolTip();
      for (const QAction* action : widget->actions())
        texts << (action->toolTip() == action->text() ? "" : action->toolTip());
      if (const auto* label = qobject_cast<QLabel*>(widget); label && label->textFormat() != Qt::PlainText)
        texts << label->text();
      if (const auto* sheet = qobject_cast<QTextEdit*>(widget)) texts << sheet->toHtml();
      if (const auto* view = qobject_cast<QAbstractItemView*>(widget); view && view->model())
        gather(*view->model(), {});
      if (widget->isVisible() && widget->hasMouseTracking()) hover_over(*widget);
    }
  }

  QSet<QString> texts;

 private:
  void gather(const QAbstractItemModel& rows, const QModelIndex& parent) {
    for (int row = 0; row < rows.rowCount(parent); ++row) {
      for (int column = 0; rows.hasIndex(row, column, parent); ++column)
        texts << rows.index(row, column, parent).data(Qt::ToolTipRole).toString();
      gather(rows, rows.index(row, 0, parent));
    }
  }

  void hover_over(QWidget& widget) {
    for (int y = 4; y < widget.height(); y += kHoverSpacing / 2) {
      for (int x = 4; x < widget.width(); x += 4 * kHoverSpacing) {
        QMouseEvent move(QEvent::MouseMove, QPointF(x, y), widget.mapToGlobal(QPointF(x, y)), Qt::NoButton,
                         {}, {});
        QHelpEvent help(QEvent::ToolTip, {x, y}, widget.mapToGlobal(QPoint(x, y)));
        for (QEvent* event : std::initializer_list<QEvent*>{&move, &help}) {
          QApplication::sendEvent(&widget, event);
          texts << QToolTip::text();
        }
      }
    }
  }
};

}  // namespace

class HostileNamesTest : public QObject {
  Q_OBJECT

 private Q_SLOTS:
  void no_view_takes_a_name_for_markup() {
    const QTemporaryDir folder;
    const QString capture = folder.filePath("<img src=x>.stepscope");
    QCOMPARE(
        QProcess::execute("stepscope", {"run", "--no-gui", "-o", capture, HOSTILE_SCRIPT, "<img src=x>"}), 0);
    apply_theme(ThemeChoice::Light);
    WindowDriver user(folder.filePath("settings.ini"));
    QVERIFY(user.open({capture}));
    Session& session = user.window.session();
    session.select_parameter(session.process()->history.gradients.begin()->first, 1);

    Markup markup;
    for (const QString& title : Workspace::view_titles()) {
      user.window.workspace().bring_up(title);
      QVERIFY(user.settle());
      markup.gather(*user.window.workspace().view(title)->parentWidget());
    }
    markup.gather(user.window);
    const QStringList texts = markup.texts.values();
    QVERIFY(texts.filter("&lt;img").size() > 10);
    QCOMPARE(texts.filter("<img"), QStringList());
    QCOMPARE(texts.filter("\x1b"), QStringList());

    user.window.workspace().bring_up("Modules");
    QVERIFY(user.settle());
    user.window.workspace().view("Modules")->findChild<QTreeView*>()->actions().front()->trigger();
    const QString copied = QGuiApplication::clipboard()->text();
    QVERIFY2(copied.contains("'=1+1") && !copied.contains("\t=") && !copied.contains('\x1b'),
             qPrintable(copied));
  }
};

}  // namespace stepscope

QTEST_MAIN(stepscope::HostileNamesTest)
#include "hostile_names_test.moc"
