// Names from a capture are untrusted. These make them safe to show.
#pragma once

#include <QColor>
#include <QString>

#include <string_view>

namespace stepscope {

// One line of bounded length. Invalid UTF-8, control characters and direction overrides become U+FFFD.
// It may still look like markup: give it only to what shows plain text.
QString display_text(std::string_view untrusted);

// A whole tooltip that shows the text as it is. Qt would otherwise guess whether it is markup.
QString tooltip_text(const QString& plain);

// A tooltip with a title and rows of label and value. Everything is given as plain text.
class TooltipTable {
 public:
  explicit TooltipTable(const QString& title);
  TooltipTable& row(const QString& label, const QString& value);  // Left out if the value is empty.
  TooltipTable& row(const QString& label, std::string_view untrusted);
  TooltipTable& row(const QColor& swatch, const QString& label);
  QString html() const;

 private:
  QString html_;
};

}  // namespace stepscope
