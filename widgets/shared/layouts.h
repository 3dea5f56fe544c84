#pragma once

#include <QLayout>

namespace stepscope {

// The same layout, without margins or spacing.
template <typename Layout>
Layout* tight(Layout* layout) {
  layout->setContentsMargins({});
  layout->setSpacing(0);
  return layout;
}

}  // namespace stepscope
