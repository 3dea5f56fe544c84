#include "widgets/tensor/status_line.h"

#include <QPainter>

#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {

StatusLine::StatusLine(QWidget* parent) : QWidget(parent) {
  setAccessibleName("About the copy");
  setFixedHeight(QFontMetrics(chart_font()).height() + 5);
}

void StatusLine::set_text(const QString& warning, const QString& text) {
  if (warning == warning_ && text == text_) return;
  warning_ = warning;
  text_ = text;
  setToolTip(tooltip_text(this->text()));
  setAccessibleDescription(this->text());
  update();
}

void StatusLine::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  painter.setFont(chart_font());
  QRect room = rect().adjusted(8, 0, -6, 0);
  for (const auto& [part, colour] : {std::pair(warning_, theme().warning), {text_, theme().muted_text}}) {
    if (part.isEmpty() || room.width() <= 0) continue;
    painter.setPen(colour);
    painter.drawText(room, Qt::AlignVCenter,
                     painter.fontMetrics().elidedText(part, Qt::ElideRight, room.width()));
    room.setLeft(room.left() + painter.fontMetrics().horizontalAdvance(part + "  "));
  }
}

}  // namespace stepscope
