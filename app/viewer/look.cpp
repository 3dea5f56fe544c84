#include "app/viewer/look.h"

#include <QApplication>
#include <QFontDatabase>
#include <QPainter>

#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

QPixmap tinted(QPixmap glyph, const QColor& colour) {
  if (glyph.isNull()) return glyph;
  QPainter painter(&glyph);
  painter.setCompositionMode(QPainter::CompositionMode_SourceIn);
  painter.fillRect(glyph.rect(), colour);
  painter.end();
  return glyph;
}

}  // namespace

void choose_font() {
  // Qt's fallback resolves to DejaVu Sans, which is too wide for columns on a small screen.
  if (QApplication::font().family() != "Sans Serif") return;
  for (const QString family : {"Ubuntu", "Noto Sans", "Liberation Sans"}) {
    if (!QFontDatabase::hasFamily(family)) continue;
    QFont font(family);
    font.setPointSizeF(9.75);
    QApplication::setFont(font);
    return;
  }
}

QIcon application_icon() { return QIcon(":/icons/stepscope.svg"); }

QIcon glyph_icon(const QString& name) {
  const QIcon glyph(":/icons/" + name + ".svg");
  QIcon icon;
  for (const int side : {16, 32}) {
    const QPixmap plain = glyph.pixmap(QSize(side, side), 1);
    icon.addPixmap(tinted(plain, theme().text));
    icon.addPixmap(tinted(plain, theme().other_phase), QIcon::Disabled);
  }
  return icon;
}

}  // namespace stepscope
