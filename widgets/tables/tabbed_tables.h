// Tables under a row of tabs, at the side of a chart.
#pragma once

#include <QList>
#include <QTabBar>
#include <QWidget>

class QBoxLayout;

namespace stepscope {

class TabbedTables final : public QWidget {
 public:
  explicit TabbedTables(QWidget* parent);

  void add(const QString& title, const QString& name, QWidget* table);
  bool turn_to(const QString& name);  // False for an unknown one.
  void show_tables(const QList<int>& pages);
  QTabBar& tabs() const { return *tabs_; }

 private:
  QTabBar* tabs_;
  QBoxLayout* column_;
  QList<QWidget*> tables_;
};

}  // namespace stepscope
