// Models, their modules, parameters and buffers, with time, gradient norm and memory.
#pragma once

#include "widgets/tables/table_panel.h"

namespace stepscope {

class ModuleTree final : public TablePanel {
 public:
  explicit ModuleTree(Session& session, QWidget* parent = nullptr);

 private:
  QModelIndex row_of(const Selection& selection) const override;
};

}  // namespace stepscope
