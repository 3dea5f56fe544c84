// Above the lineage graph: a field for an ID or a path, a caption, and buttons.
#pragma once

#include <QWidget>

#include "widgets/shared/session.h"

class QLabel;
class QLineEdit;
class QStringListModel;
class QToolButton;

namespace stepscope {

class LineageBar final : public QWidget {
  Q_OBJECT

 public:
  LineageBar(const Session& session, QWidget* parent);

  // All text is plain. An empty offer or error is hidden.
  void show_state(const QString& caption, const QString& offer, bool has_picture);
  void show_error(const QString& error);

 Q_SIGNALS:
  void look_up_requested(const QString& text);
  void offer_taken();
  void fit_requested();
  void save_requested();

 private:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void build_field();
  QToolButton* add_button(const QString& name, const QString& text, const QString& tooltip);
  void update_completions();
  void fit_caption();

  const Session& session_;
  QLineEdit* field_;
  QStringListModel* completions_;
  QLabel* caption_;
  QString whole_caption_;
  QLabel* error_;
  QToolButton* offer_;
  QToolButton* fit_;
  QToolButton* save_;
};

}  // namespace stepscope
