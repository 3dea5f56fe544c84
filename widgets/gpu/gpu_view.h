// What the GPUs did: the breakdown of their time, beside the kernels, the idle gaps and the launch delays.
#pragma once

#include <QWidget>

#include <array>

#include "widgets/shared/session.h"

namespace stepscope {

class GpuSummary;
class GpuTable;
class TabbedTables;
struct ViewState;

class GpuView final : public QWidget {
  Q_OBJECT
  Q_PROPERTY(QStringList page_names READ page_names CONSTANT)

 public:
  explicit GpuView(Session& session, QWidget* parent = nullptr);

  static QStringList page_names();
  Q_INVOKABLE bool show_page(const QString& name);  // False for an unknown one.

 private:
  friend class GpuTable;

  void resizeEvent(QResizeEvent* event) override;
  void choose(const Selection& subject);
  void follow_selection();
  void amend(ViewState& state) const;
  void arrange();

  Session& session_;
  // A click on a row selects its step too. The view keeps to what it showed, so the rows stay put.
  Selection scope_;
  bool choosing_ = false;
  GpuSummary* summary_ = nullptr;
  TabbedTables* pages_;
  std::array<GpuTable*, 3> tables_{};
};

}  // namespace stepscope
