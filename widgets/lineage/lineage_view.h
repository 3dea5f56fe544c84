// Where the selected tensor came from and where it went, as a graph.
#pragma once

#include <QWidget>

#include <optional>

#include "widgets/lineage/locate.h"
#include "widgets/shared/background_job.h"

namespace stepscope {

class GraphCanvas;
class LineageBar;

class LineageView final : public QWidget {
 public:
  explicit LineageView(Session& session, QWidget* parent = nullptr);

 private:
  void showEvent(QShowEvent* event) override;
  void follow_selection();
  void follow_data();
  void ask(const ViewState& state);
  void show_located(Located located, std::optional<Picture> picture);
  void redraw(std::optional<NodeKey> anchor);
  void show_picture(std::optional<Picture> picture, std::optional<NodeKey> anchor);
  void colour_by_category();
  void update_bar();

  void choose(const PictureNode& node);
  void centre_on(const PictureNode& node);
  void expand(const NodeKey& key, Side side);
  void fold(const NodeKey& group);
  void look_up(const QString& text);
  void take_offer();
  void save();

  Session& session_;
  LineageBar* bar_;
  GraphCanvas* canvas_;
  std::optional<Selection> answered_;  // The parts of the selection that the picture stands for.
  bool choosing_ = false;              // The selection is changing by a click in the picture.
  bool locating_ = false;
  Located located_;
  BackgroundJob picture_job_;
  BackgroundJob look_up_job_;
};

}  // namespace stepscope
