// What the window remembers from one start to the next.
#pragma once

#include <QByteArray>
#include <QStringList>
#include <QVariant>

#include "widgets/shared/theme.h"

class QSettings;

namespace stepscope {

class Preferences {
 public:
  // Without settings, nothing is read or written.
  explicit Preferences(QSettings* settings) : settings_(settings) {}

  QByteArray geometry() const { return value("window/geometry").toByteArray(); }
  QByteArray layout() const { return value("window/layout").toByteArray(); }
  void set_window(const QByteArray& geometry, const QByteArray& layout);

  ThemeChoice theme_choice() const;
  void set_theme_choice(ThemeChoice choice);

  QStringList recent() const { return value("recent").toStringList(); }  // The newest first.
  void add_recent(const QString& source);
  void clear_recent();

 private:
  QVariant value(const char* key) const;
  void set_value(const char* key, const QVariant& value);

  QSettings* settings_;
};

}  // namespace stepscope
