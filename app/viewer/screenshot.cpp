#include "app/viewer/screenshot.h"

#include <QBuffer>
#include <QCoreApplication>
#include <QFile>
#include <QFileInfo>
#include <QImage>
#include <QThread>

#include <cmath>

#include "app/viewer/main_window.h"
#include "app/viewer/workspace.h"
#include "model/analysis/lineage/lookup.h"
#include "model/analysis/tensor/choice.h"
#include "model/export/output_file.h"
#include "model/format/error.h"
#include "widgets/lineage/locate.h"
#include "widgets/shared/background_job.h"

namespace stepscope {
namespace {

constexpr int kSmallestSide = 100;
constexpr int kLargestSide = 8192;

[[noreturn]] void fail(const QString& message) { throw Error(message.toStdString()); }

Overwrite overwrite_rule(const QString& path) {
  if (!QFileInfo(path).isFile()) return Overwrite::Refuse;
  QFile existing(path);
  const QByteArray signature("\x89PNG\r\n\x1a\n");
  if (existing.open(QIODevice::ReadOnly) && existing.read(signature.size()) == signature) {
    return Overwrite::Replace;
  }
  fail(path + " exists and is not a PNG image; choose another name");
}

void pass_events() {
  QThread::msleep(2);
  QCoreApplication::processEvents();
}

void select_step(Session& session, std::int64_t step) {
  const auto process = session.process();
  const std::int64_t count = process ? std::ssize(process->history.steps) : 0;
  if (count == 0) fail("the run has no finished step; leave out --step");
  if (step < 0 || step >= count)
    fail(QString("there is no step %1; choose one from 0 to %2").arg(step).arg(count - 1));
  session.select_step(step);
  session.reveal_selection();
}

// A copy needs no detailed step, so the Tensor view's subject is not looked up in the lineage.
void select_named(Session& session, const QString& text, bool for_its_values) {
  if (const auto process = session.process(); process && for_its_values) {
    const TensorQuery query = parse_tensor_query(*process, text.trimmed().toStdString());
    for (const BindingKey& key : tensors_of_parameter(*process, query.parameter)) {
      if (key.role == BindingRole::Value || key.role != query.role || key.name != query.state_name) continue;
      session.show_values(key);
      return;
    }
  }
  select_subject(session, subject_named(ViewState::of(session), text, {}));
}

// A view with pages has the property `page_names` and the method `bool show_page(QString)`.
void show_page(QWidget& view, const QString& page) {
  const QStringList pages = view.property("page_names").toStringList();
  if (pages.isEmpty()) fail("the " + view.objectName() + " view has no pages; leave out /" + page);
  bool known = false;
  QMetaObject::invokeMethod(&view, "show_page", Q_RETURN_ARG(bool, known), Q_ARG(QString, page));
  if (!known)
    fail("the " + view.objectName() + " view has no page '" + page + "'; choose one of " + pages.join(", "));
}

// Painting may start a job, and a job's result may change the layout, so this repeats until all is still.
QImage render_settled(QWidget& widget, QSize size) {
  QImage image(size, QImage::Format_RGB32);
  image.setDevicePixelRatio(widget.devicePixelRatio());
  for (int still_rounds = 0; still_rounds < 2; ++still_rounds) {
    pass_events();
    image.fill(widget.palette().window().color());
    widget.render(&image);
    for (; BackgroundJob::any_busy(); pass_events()) still_rounds = -1;
  }
  return image;
}

}  // namespace

QSize parse_size(const QString& text) {
  const QStringList sides = text.split('x');
  const QSize size = sides.size() == 2 ? QSize(sides[0].toInt(), sides[1].toInt()) : QSize();
  if (std::min(size.width(), size.height()) < kSmallestSide ||
      std::max(size.width(), size.height()) > kLargestSide) {
    fail("'" + text +
         QString("' is not a usable size; give WIDTHxHEIGHT, each from %1 to %2")
             .arg(kSmallestSide)
             .arg(kLargestSide));
  }
  return size;
}

void take_screenshot(const ScreenshotRequest& request) {
  if (request.sources.isEmpty()) fail("a screenshot needs a SOURCE; name a capture, a trace or an address");
  MainWindow window(nullptr);
  const QString title = request.view.section('/', 0, 0).toLower();
  const QString page = request.view.section('/', 1).toLower();
  QWidget* view = window.workspace().view(title);
  if (!request.view.isEmpty() && !view) {
    fail("there is no view '" + title + "'; choose one of " + Workspace::view_titles().join(", ").toLower());
  }
  OutputFile output(QFile::encodeName(request.output_path).toStdString(),
                    overwrite_rule(request.output_path));

  window.open(request.sources, Loader::Follow::No);
  while (window.reading()) pass_events();
  if (!window.errors().isEmpty()) fail(window.errors().front());

  // Declared after the window, so that a view taken out of it goes before the session does.
  const std::unique_ptr<QWidget> lone_view(view);
  if (view) view->setParent(nullptr);
  QWidget& shown = view ? *view : window;
  const qreal scale = shown.devicePixelRatio();
  shown.setFixedSize(static_cast<int>(std::ceil(request.size.width() / scale)),
                     static_cast<int>(std::ceil(request.size.height() / scale)));
  shown.show();
  pass_events();
  if (QWidget* focused = shown.focusWidget())
    focused->clearFocus();  // Its frame would look like a selection.
  if (request.step) select_step(window.session(), *request.step);
  if (!request.select.isEmpty()) render_settled(shown, request.size);  // The step may have to be paged in.
  if (!request.select.isEmpty()) select_named(window.session(), request.select, title == "tensor");
  if (!page.isEmpty()) {
    render_settled(shown, request.size);  // Which pages there are may depend on what the view shows.
    show_page(*view, page);
  }

  QBuffer png;
  render_settled(shown, request.size).save(&png, "PNG");
  output.write({png.data().constData(), static_cast<std::size_t>(png.size())});
  output.commit();
}

}  // namespace stepscope
