#include "widgets/gradients/looks.h"

#include <QPainter>

#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"

namespace stepscope {

void Look::paint(QPainter& painter, const QRectF& area) const {
  painter.fillRect(area, ground);
  if (pattern != Qt::NoBrush) painter.fillRect(area, QBrush(ink, pattern));
}

Look look_of(Condition condition, const Theme& colours) {
  const auto tint = [&](const QColor& colour, float share) {
    return blend(colours.background, colour, share);
  };
  switch (condition) {
    case Condition::NonFinite:
      return {"NaN/Inf", "an element is NaN or infinite", colours.non_finite};
    case Condition::Overflow:
      return {"skipped", "GradScaler found an overflow and skipped the update",
              tint(colours.non_finite, 0.3F), tint(colours.non_finite, 0.7F), Qt::FDiagPattern};
    case Condition::Unused:
      return {"unused", "asks for a gradient and has never had one", tint(colours.error, 0.75F),
              colours.background, Qt::FDiagPattern};
    case Condition::None:
      return {"None", "no gradient in this step, though it has had one", tint(colours.muted_text, 0.85F)};
    case Condition::Zero:
      return {"all zero", "every element is zero", colours.dark ? QColor(0xe0882f) : QColor(0xf59a2e)};
    case Condition::Unreadable:
      return {"unreadable", "a tensor subclass, not of a real floating type, or its device gave no answer",
              tint(colours.warning, 0.3F), colours.warning, Qt::DiagCrossPattern};
    case Condition::Frozen:
      return {"frozen", "requires_grad is False", tint(colours.muted_text, 0.3F),
              tint(colours.muted_text, 0.7F), Qt::VerPattern};
    case Condition::Empty:
      break;
  }
  return {"empty", "the tensor has no elements", tint(colours.muted_text, 0.55F), colours.background,
          Qt::Dense6Pattern};
}

Look unmeasured_look(const Theme& colours) {
  return {"not measured", "not measured in this step; compacted steps and most light ones keep only the norm",
          colours.background, colours.hatching, Qt::BDiagPattern};
}

Look finite_look(const Theme& colours) {
  return {"finite", "no element is NaN or infinite", blend(colours.background, colours.good, 0.3F)};
}

Look clipped_look(const Theme& colours) {
  return {"clipped", "clipping made the total norm smaller", colours.series(3)};
}

std::vector<Look> looks_of(const Tally& tally, const Theme& colours) {
  std::vector<Look> looks;
  for (std::size_t index = 0; index < kConditionCount; ++index) {
    const auto condition = static_cast<Condition>(index);
    if (tally.has(condition)) looks.push_back(look_of(condition, colours));
  }
  return looks;
}

int paint_looks(QPainter& painter, const QRect& area, const std::vector<Look>& looks, const QString& note) {
  constexpr QSize kSwatch(14, 10);
  const QFontMetrics metrics = painter.fontMetrics();
  QRect rest = area;
  for (const Look& look : looks) {
    const int width = kSwatch.width() + 5 + metrics.horizontalAdvance(look.label);
    if (width > rest.width()) break;
    const QRect swatch({rest.left(), rest.center().y() - 4}, kSwatch);
    painter.fillRect(swatch.adjusted(-1, -1, 1, 1), theme().border);
    look.paint(painter, swatch);
    painter.setPen(theme().text);
    painter.drawText(rest.adjusted(kSwatch.width() + 5, 0, 0, 0), Qt::AlignVCenter, look.label);
    rest.adjust(width + 12, 0, 0, 0);
  }
  painter.setPen(theme().muted_text);
  if (metrics.horizontalAdvance(note) <= rest.width())
    painter.drawText(rest, Qt::AlignVCenter | Qt::AlignRight, note);
  return rest.left();
}

QString looks_tooltip(const Theme& colours) {
  std::vector<Look> looks = looks_of({.conditions = 0xff}, colours);
  looks.push_back(clipped_look(colours));
  looks.push_back(unmeasured_look(colours));
  TooltipTable table(QStringLiteral("What is not a number"));
  for (const Look& look : looks)
    table.row(look.ground == colours.background ? look.ink : look.ground, look.label + ": " + look.meaning);
  return table.html();
}

}  // namespace stepscope
