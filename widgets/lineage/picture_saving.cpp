#include "widgets/lineage/picture_saving.h"

#include <QFileDialog>
#include <QMessageBox>

#include "model/export/output_file.h"
#include "model/format/error.h"
#include "widgets/lineage/picture_painting.h"
#include "widgets/shared/background_job.h"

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

struct Saving {
  QWidget* parent = nullptr;
  std::shared_ptr<const Picture> picture;
  QString title;
  std::function<void(const QString& error)> report;

  void write(const QString& path, Overwrite overwrite) const {
    auto* owner = new JobOwner(parent);
    owner->job.start(
        [picture = picture, title = title, path, overwrite](const std::stop_token& /*stop*/) {
          return write_picture(*picture, title, path, overwrite);
        },
        [owner, report = report](const QString& error) {
          report(error);
          owner->deleteLater();
        });
  }

  void save_as(const QString& path) const {
    if (!path.endsWith(".svg", Qt::CaseInsensitive) && !path.endsWith(".png", Qt::CaseInsensitive)) {
      report("cannot save the graph as " + path + "; give it the ending .svg or .png");
    } else if (QFileInfo(path).isFile()) {
      ask_to_replace(path);
    } else {
      write(path, Overwrite::Refuse);
    }
  }

  void ask_to_replace(const QString& path) const {
    auto* question = new QMessageBox(QMessageBox::Warning, "Replace the file?", path + " exists. Replace it?",
                                     QMessageBox::Yes | QMessageBox::Cancel, parent);
    question->setTextFormat(Qt::PlainText);
    question->setDefaultButton(QMessageBox::Cancel);
    question->setAttribute(Qt::WA_DeleteOnClose);
    QObject::connect(question, &QMessageBox::finished, parent, [*this, path](int answer) {
      if (answer == QMessageBox::Yes) write(path, Overwrite::Replace);
    });
    question->open();
  }
};

}  // namespace

void ask_and_save(QWidget& parent, std::shared_ptr<const Picture> picture, const QString& title,
                  std::function<void(const QString& error)> report) {
  auto* dialog = new QFileDialog(&parent, "Save the lineage graph");
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setNameFilters({"SVG drawing (*.svg)", "PNG image (*.png)"});
  dialog->setDefaultSuffix("svg");
  // Not every desktop's dialog asks about the name with its suffix.
  dialog->setOption(QFileDialog::DontConfirmOverwrite);
  dialog->selectFile("lineage.svg");
  QObject::connect(dialog, &QFileDialog::filterSelected, dialog, [dialog](const QString& filter) {
    dialog->setDefaultSuffix(filter.startsWith("PNG") ? "png" : "svg");
  });
  const Saving saving{&parent, std::move(picture), title, std::move(report)};
  QObject::connect(
      dialog, &QFileDialog::fileSelected, &parent, [saving](const QString& path) { saving.save_as(path); },
      Qt::QueuedConnection);
  dialog->open();
}

}  // namespace stepscope
