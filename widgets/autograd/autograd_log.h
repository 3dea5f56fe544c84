// The backward nodes of one step, in the order they ran.
#pragma once

#include "widgets/tables/table_panel.h"

namespace stepscope {

class AutogradLog final : public TablePanel {
 public:
  explicit AutogradLog(Session& session, QWidget* parent = nullptr);

 private:
  QModelIndex row_of(const Selection& selection) const override;
};

}  // namespace stepscope
