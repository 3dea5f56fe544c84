#include "widgets/lineage/picture_saving.h"

#include <QFile>
#include <QWidget>

#include "model/export/output_file.h"
#include "model/format/error.h"
#include "widgets/lineage/picture_painting.h"
#include "widgets/shared/background_job.h"
#include "widgets/shared/save_dialog.h"

namespace stepscope {
namespace {

// Returns why it failed, or nothing. A large PNG takes seconds: keep it off the GUI thread.
QString write_picture(const Picture& picture, const QString& title, const QString& path,
                      Overwrite overwrite) {
  const QByteArray bytes = path.endsWith(".png", Qt::CaseInsensitive) ? picture_as_png(picture, title)
                                                                      : picture_as_svg(picture, title);
  try {
    OutputFile file(QFile::encodeName(path).toStdString(), overwrite);
    file.write({bytes.constData(), static_cast<std::size_t>(bytes.size())});
    file.commit();
    return {};
  } catch (const Error& error) {
    return display_text(error.what());
  }
}

// One for each file, so that no save replaces another, and closing the window waits for them.
struct JobOwner : QObject {
  using QObject::QObject;
  BackgroundJob job;
};

}  // namespace

void ask_and_save(QWidget& parent, std::shared_ptr<const Picture> picture, const QString& title,
                  std::function<void(const QString& error)> report) {
  auto save = [&parent, picture = std::move(picture), title, report = std::move(report)](
                  const QString& path, Overwrite overwrite) {
    if (!path.endsWith(".svg", Qt::CaseInsensitive) && !path.endsWith(".png", Qt::CaseInsensitive))
      return report("cannot save the graph as " + path + "; give it the ending .svg or .png");
    auto* owner = new JobOwner(&parent);
    owner->job.start(
        [=](const std::stop_token& /*stop*/) { return write_picture(*picture, title, path, overwrite); },
        [owner, report](const QString& error) {
          report(error);
          owner->deleteLater();
        });
  };
  ask_for_save_path(parent,
                    {"Save the lineage graph", {}, "lineage", {"SVG drawing (*.svg)", "PNG image (*.png)"}},
                    std::move(save));
}

}  // namespace stepscope
