#include "app/viewer/notices.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPainter>
#include <QProgressBar>
#include <QToolButton>

#include <algorithm>

#include "model/analysis/units.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr int kProgressSteps = 1000;
constexpr qsizetype kLinesShownAtOnce = 2;

QToolButton* text_button(const QString& text, QWidget* parent) {
  auto* button = new QToolButton(parent);
  button->setText(text);
  return button;
}

}  // namespace

Banner::Banner(Severity severity, QWidget* parent)
    : QWidget(parent), severity_(severity), label_(new QLabel(this)) {
  label_->setTextFormat(Qt::PlainText);
  label_->setWordWrap(true);
  label_->setTextInteractionFlags(Qt::TextSelectableByMouse);
  label_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  QToolButton* dismiss = text_button("Dismiss", this);
  connect(dismiss, &QToolButton::clicked, this, &QWidget::hide);
  more_ = text_button({}, this);
  more_->setObjectName("more");
  more_->setCheckable(true);
  connect(more_, &QToolButton::toggled, this, &Banner::show_lines);
  auto* layout = new QHBoxLayout(this);
  layout->setContentsMargins(14, 5, 6, 5);
  auto* kind = new QLabel(severity == Severity::Error ? "<b>Error:</b>" : "<b>Warning:</b>", this);
  layout->addWidget(kind);
  layout->addWidget(label_, 1);
  layout->addWidget(more_, 0, Qt::AlignTop);
  layout->addWidget(dismiss, 0, Qt::AlignTop);
  hide();
}

void Banner::set_lines(const QStringList& lines) {
  if (lines == lines_) return;
  lines_ = lines;
  if (lines.isEmpty()) more_->setChecked(false);
  show_lines();
  setVisible(!lines.isEmpty());
}

void Banner::show_lines() {
  const bool many = lines_.size() > kLinesShownAtOnce;
  more_->setVisible(many);
  more_->setText(QString("Show All %1").arg(lines_.size()));
  label_->setText(many && !more_->isChecked() ? lines_.front() : lines_.join('\n'));
}

void Banner::paintEvent(QPaintEvent* /*event*/) {
  const QColor colour = severity_ == Severity::Error ? theme().error : theme().warning;
  QPainter painter(this);
  painter.fillRect(rect(), blend(theme().background, colour, 0.14F));
  painter.fillRect(0, 0, 4, height(), colour);
  painter.fillRect(0, height() - 1, width(), 1, theme().border);
}

ProgressItem::ProgressItem(QString verb, QWidget* parent)
    : QWidget(parent), verb_(std::move(verb)), label_(new QLabel(this)), bar_(new QProgressBar(this)) {
  bar_->setAccessibleName(verb_);
  bar_->setTextVisible(false);
  bar_->setFixedSize(160, 8);
  QToolButton* cancel = text_button("Cancel", this);
  cancel->setAutoRaise(true);
  cancel->setMaximumHeight(fontMetrics().height() + 4);
  connect(cancel, &QToolButton::clicked, this, &ProgressItem::cancelled);
  auto* layout = new QHBoxLayout(this);
  layout->setContentsMargins({});
  layout->addWidget(label_);
  layout->addWidget(bar_);
  layout->addWidget(cancel);
  hide();
}

void ProgressItem::show_progress(std::uint64_t bytes_done, std::uint64_t bytes_total) {
  QString text = verb_;
  if (bytes_done > 0) text += ' ' + display_text(bytes_text(bytes_done));
  if (bytes_total >= bytes_done && bytes_done > 0) text += " of " + display_text(bytes_text(bytes_total));
  label_->setText(text);
  bar_->setMaximum(bytes_total > 0 ? kProgressSteps : 0);
  if (bytes_total > 0) {
    bar_->setValue(static_cast<int>(std::min(bytes_done, bytes_total) * kProgressSteps / bytes_total));
  }
  show();
}

}  // namespace stepscope
