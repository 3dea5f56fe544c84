// The application's font and icons.
#pragma once

#include <QIcon>
#include <QString>

namespace stepscope {

inline constexpr int kRoomyWidth = 1200;  // A narrower window packs its controls more tightly.

void choose_font();  // Keeps the desktop's, where it names one.
QIcon application_icon();
QIcon glyph_icon(const QString& name);  // From resources/icons, in the present theme's colours.

}  // namespace stepscope
