#include "app/viewer/preferences.h"

#include <QSettings>

namespace stepscope {
namespace {

constexpr qsizetype kRecentLimit = 8;

}  // namespace

QVariant Preferences::value(const char* key) const { return settings_ ? settings_->value(key) : QVariant(); }

void Preferences::set_value(const char* key, const QVariant& value) {
  if (settings_) settings_->setValue(key, value);
}

void Preferences::set_window(const QByteArray& geometry, const QByteArray& layout) {
  set_value("window/geometry", geometry);
  set_value("window/layout", layout);
}

ThemeChoice Preferences::theme_choice() const {
  const QString name = value("theme").toString();
  if (name == "light") return ThemeChoice::Light;
  return name == "dark" ? ThemeChoice::Dark : ThemeChoice::System;
}

void Preferences::set_theme_choice(ThemeChoice choice) {
  const char* fixed = choice == ThemeChoice::Light ? "light" : "dark";
  set_value("theme", choice == ThemeChoice::System ? "system" : fixed);
}

void Preferences::add_recent(const QString& source) {
  if (settings_) settings_->sync();  // Each run has a window of its own, and they share this list.
  QStringList sources = recent();
  sources.removeAll(source);
  sources.prepend(source);
  set_value("recent", sources.mid(0, kRecentLimit));
}

void Preferences::clear_recent() { set_value("recent", QStringList()); }

}  // namespace stepscope
