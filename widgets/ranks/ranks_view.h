// The ranks of a job side by side: step time and waiting, beside the ranks' figures and the collectives.
#pragma once

#include <QWidget>

#include "widgets/shared/session.h"

namespace stepscope {

class RankChart;
class TabbedTables;

class RanksView final : public QWidget {
  Q_OBJECT
  Q_PROPERTY(QStringList page_names READ page_names CONSTANT)

 public:
  struct Emptiness {
    QString title;  // Empty while there is a job to show.
    QString hint;
  };

  explicit RanksView(Session& session, QWidget* parent = nullptr);

  static QStringList page_names();
  Q_INVOKABLE bool show_page(const QString& name);  // False for an unknown one.
  const Emptiness& emptiness() const { return emptiness_; }

 private:
  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void arrange();

  Session& session_;
  Emptiness emptiness_;
  RankChart* chart_;
  TabbedTables* pages_;
};

}  // namespace stepscope
