// Everything that is known of the selection, with links that select.
#pragma once

#include <QTextBrowser>

#include <vector>

#include "widgets/inspector/sheet.h"
#include "widgets/tables/refresher.h"

namespace stepscope {

class Inspector final : public QTextBrowser {
 public:
  explicit Inspector(Session& session, QWidget* parent = nullptr);

 private:
  void changeEvent(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  QMimeData* createMimeDataFromSelection() const override;
  void show_sheet(Sheet sheet, const Selection& selection);
  int label_width() const;
  void render_sheet();

  Session& session_;
  Sheet sheet_;
  Selection shown_selection_;
  std::optional<Sheet> held_back_;  // While the user has text selected.
  std::vector<Selection> links_;
  QString html_;
  Refresher refresher_;
};

}  // namespace stepscope
