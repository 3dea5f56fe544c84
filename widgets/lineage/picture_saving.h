#pragma once

#include <QString>

#include <functional>
#include <memory>

#include "widgets/lineage/picture.h"

class QWidget;

namespace stepscope {

// Asks for a file name, and before replacing a file, without blocking. The ending chooses SVG or PNG.
// `report` gets why it failed, or nothing once it has saved.
void ask_and_save(QWidget& parent, std::shared_ptr<const Picture> picture, const QString& title,
                  std::function<void(const QString& error)> report);

}  // namespace stepscope
