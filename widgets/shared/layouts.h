#pragma once

#include <QFrame>
#include <QLayout>

namespace stepscope {

// The same layout, without margins or spacing.
template <typename Layout>
Layout* tight(Layout* layout) {
  layout->setContentsMargins({});
  layout->setSpacing(0);
  return layout;
}

inline QFrame* vertical_divider(QWidget* parent) {
  auto* divider = new QFrame(parent);
  divider->setFrameStyle(QFrame::VLine | QFrame::Plain);
  divider->setForegroundRole(QPalette::Mid);
  divider->setFixedWidth(1);
  return divider;
}

}  // namespace stepscope
