#include "widgets/shared/save_dialog.h"

#include <QFileDialog>
#include <QMessageBox>

#include <exception>
#include <utility>

namespace stepscope {
namespace {

QString ending_of(const QString& filter) { return filter.section("(*.", 1).section(')', 0, 0); }

}  // namespace

void ask_for_save_path(QWidget& parent, const SaveQuestion& question, SaveAnswer answer) {
  auto* dialog = new QFileDialog(&parent, question.title, question.folder);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->setNameFilters(question.filters);
  dialog->setDefaultSuffix(ending_of(question.filters.front()));
  // Not every desktop's dialog asks about the name with its ending.
  dialog->setOption(QFileDialog::DontConfirmOverwrite);
  dialog->selectFile(QString(question.name).replace('/', '_') + '.' + dialog->defaultSuffix());
  QObject::connect(dialog, &QFileDialog::filterSelected, dialog,
                   [dialog](const QString& filter) { dialog->setDefaultSuffix(ending_of(filter)); });
  QObject::connect(
      dialog, &QFileDialog::fileSelected, &parent,
      [&parent, answer = std::move(answer)](const QString& path) { confirm_save_path(parent, path, answer); },
      Qt::QueuedConnection);
  dialog->open();
}

void confirm_save_path(QWidget& parent, const QString& path, SaveAnswer answer) {
  if (!QFileInfo(path).isFile()) {
    answer(path, Overwrite::Refuse);
    return;
  }
  auto* question = new QMessageBox(QMessageBox::Warning, "Replace the file?", path + " exists. Replace it?",
                                   QMessageBox::Yes | QMessageBox::Cancel, &parent);
  question->setTextFormat(Qt::PlainText);
  question->setDefaultButton(QMessageBox::Cancel);
  question->setAttribute(Qt::WA_DeleteOnClose);
  QObject::connect(question, &QMessageBox::finished, &parent, [path, answer = std::move(answer)](int button) {
    if (button == QMessageBox::Yes) answer(path, Overwrite::Replace);
  });
  question->open();
}

void ask_and_write(QWidget& parent, const SaveQuestion& question, const QByteArray& contents) {
  ask_for_save_path(parent, question, [&parent, contents](const QString& path, Overwrite overwrite) {
    try {
      OutputFile file(QFile::encodeName(path).toStdString(), overwrite);
      file.write(contents.toStdString());
      file.commit();
    } catch (const std::exception& error) {
      auto* message =
          new QMessageBox(QMessageBox::Critical, "Not saved", error.what(), QMessageBox::Ok, &parent);
      message->setTextFormat(Qt::PlainText);
      message->setAttribute(Qt::WA_DeleteOnClose);
      message->open();
    }
  });
}

}  // namespace stepscope
