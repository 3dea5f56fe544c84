#include "widgets/shared/text.h"

#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr std::size_t kMaxTextBytes = 4096;
constexpr qsizetype kMaxTooltipCharacters = 110;
constexpr QChar kEllipsis{0x2026};

bool disturbs_layout(QChar character) {
  const char16_t code = character.unicode();
  const bool separator_or_direction =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return separator_or_direction || character.category() == QChar::Other_Control;
}

// Tooltips do not wrap, so a long line would leave the screen.
QString tooltip_line(const QString& plain) {
  if (plain.size() <= kMaxTooltipCharacters) return plain.toHtmlEscaped();
  const qsizetype half = kMaxTooltipCharacters / 2;
  return QString(plain.left(half) + kEllipsis + plain.right(half)).toHtmlEscaped();
}

}  // namespace

QString display_text(std::string_view untrusted) {
  const std::string_view kept = untrusted.substr(0, kMaxTextBytes);
  QString text = QString::fromUtf8(kept.data(), static_cast<qsizetype>(kept.size()));
  for (QChar& character : text) {
    if (disturbs_layout(character)) character = QChar::ReplacementCharacter;
  }
  if (kept.size() < untrusted.size()) text += kEllipsis;
  return text;
}

QString tooltip_text(const QString& plain) {
  if (plain.isEmpty()) return {};
  return QStringLiteral("<p style='white-space:pre-wrap'>%1</p>").arg(plain.toHtmlEscaped());
}

TooltipTable::TooltipTable(const QString& title)
    : html_(QStringLiteral("<table style='white-space:pre'><tr><td colspan='2'><b>%1</b></td></tr>")
                .arg(tooltip_line(title))) {}

TooltipTable& TooltipTable::row(const QString& label, const QString& value) {
  if (value.isEmpty()) return *this;
  html_ += QStringLiteral("<tr><td style='color:%1; padding-right:10px'>%2</td><td>%3</td></tr>")
               .arg(theme().muted_text.name(), tooltip_line(label), tooltip_line(value));
  return *this;
}

TooltipTable& TooltipTable::row(const QString& label, std::string_view untrusted) {
  return row(label, display_text(untrusted));
}

TooltipTable& TooltipTable::row(const QColor& swatch, const QString& label) {
  html_ += QStringLiteral("<tr><td colspan=2><font color='%1'>■</font> %2</td></tr>")
               .arg(swatch.name(), tooltip_line(label));
  return *this;
}

QString TooltipTable::html() const { return html_ + QStringLiteral("</table>"); }

}  // namespace stepscope
