// Count and time of each operator and range, and beneath it of each combination of input shapes.
#pragma once

#include "widgets/tables/table_panel.h"

namespace stepscope {

class OperatorTable final : public TablePanel {
  Q_OBJECT

 public:
  explicit OperatorTable(Session& session, QWidget* parent = nullptr);

 Q_SIGNALS:
  void search_requested();  // The session's search text is now the activated row's name.

 private:
  void activate(const QModelIndex& row) override;
};

}  // namespace stepscope
