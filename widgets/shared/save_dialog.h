// Asks where to write a file, and never lets one be replaced unasked. None of these blocks.
#pragma once

#include <QStringList>

#include <functional>

#include "model/export/output_file.h"

class QWidget;

namespace stepscope {

struct SaveQuestion {
  QString title;
  QString folder;
  QString name;         // Without an ending.
  QStringList filters;  // "NumPy array (*.npy)". The chosen one's ending goes on a name that has none.
};

using SaveAnswer = std::function<void(const QString& path, Overwrite overwrite)>;  // Not called on Cancel.

void ask_for_save_path(QWidget& parent, const SaveQuestion& question, SaveAnswer answer);
void confirm_save_path(QWidget& parent, const QString& path, SaveAnswer answer);  // Asks only if it exists.
void ask_and_write(QWidget& parent, const SaveQuestion& question,
                   const QByteArray& contents);  // Or say why not.

}  // namespace stepscope
