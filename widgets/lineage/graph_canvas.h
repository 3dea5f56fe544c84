// Shows a lineage picture, moves over it, and says what the user asks of its nodes.
#pragma once

#include <QWidget>

#include <memory>
#include <optional>

#include "widgets/lineage/picture.h"
#include "widgets/shared/gestures.h"

namespace stepscope {

class GraphCanvas final : public QWidget {
  Q_OBJECT

 public:
  explicit GraphCanvas(QWidget* parent = nullptr);

  // Around its focus, at a zoom that can be read.
  void open_picture(std::shared_ptr<const Picture> picture);
  // Keeps the zoom, and the node or box with that key where it is.
  void replace_picture(std::shared_ptr<const Picture> picture, const NodeKey& anchor);
  void recolour(std::shared_ptr<const Picture> picture);  // One with the same layout.
  void show_message(const QString& reason, const QString& remedy);

  const std::shared_ptr<const Picture>& picture() const { return picture_; }  // Null under a message.
  const QString& message() const { return reason_; }
  const PictureNode* marked_node() const;
  QRectF on_screen(const QRectF& area) const;
  void fit();

 Q_SIGNALS:
  void chosen(const stepscope::PictureNode& node);
  void centre_requested(const stepscope::PictureNode& node);
  void expansion_requested(const stepscope::NodeKey& node, stepscope::Side side);
  void fold_requested(const stepscope::NodeKey& group);  // To collapse a box, or open it again.

 private:
  struct Hit {
    const PictureNode* node = nullptr;
    std::optional<Side> handle;
    const PictureBox* box = nullptr;
  };

  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

  QRectF graph_area() const;
  Hit hit_at(QPointF position) const;
  void place_at_opening();
  void move_to(QPointF origin);
  void zoom(double factor, QPointF anchor);
  void choose(const PictureNode& node);
  void walk(int key);
  bool act_on_marked(const QKeyEvent& event);

  std::shared_ptr<const Picture> picture_;
  QString reason_;
  QString remedy_;
  std::optional<NodeKey> marked_;
  double scale_ = 1;
  QPointF origin_;       // Where the picture's (0, 0) is in the widget.
  bool placed_ = false;  // By the user, so that a resize must leave it alone.
  std::optional<Press> press_;
  QPointF origin_at_press_;
};

}  // namespace stepscope
