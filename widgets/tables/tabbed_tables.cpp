#include "widgets/tables/tabbed_tables.h"

#include <QBoxLayout>

#include <algorithm>

#include "widgets/shared/layouts.h"

namespace stepscope {

TabbedTables::TabbedTables(QWidget* parent)
    : QWidget(parent), tabs_(new QTabBar(this)), column_(tight(new QVBoxLayout)) {
  tabs_->setExpanding(false);
  tabs_->setAccessibleName("What to list");
  column_->addWidget(tabs_);
  auto* layout = tight(new QHBoxLayout(this));
  layout->addWidget(vertical_divider(this));
  layout->addLayout(column_);
}

void TabbedTables::add(const QString& title, const QString& name, QWidget* table) {
  tabs_->addTab(title);
  tables_ << table;
  table->setObjectName(name);
  column_->addWidget(table, 1);
}

bool TabbedTables::turn_to(const QString& name) {
  const auto found =
      std::ranges::find_if(tables_, [&](const QWidget* table) { return table->objectName() == name; });
  if (found == tables_.end()) return false;
  tabs_->setCurrentIndex(static_cast<int>(found - tables_.begin()));
  return true;
}

// Hides first: a moment with one table too many would make a low window grow.
void TabbedTables::show_tables(const QList<int>& pages) {
  for (int page = 0; page < tables_.size(); ++page) {
    if (!pages.contains(page)) tables_[page]->hide();
  }
  for (const int page : pages) tables_[page]->show();
}

}  // namespace stepscope
