#include "app/viewer/start_page.h"

#include <QAction>
#include <QBoxLayout>
#include <QDir>
#include <QFileInfo>
#include <QLabel>
#include <QPainter>
#include <QPushButton>
#include <QTimer>
#include <QToolButton>

#include <memory>
#include <thread>
#include <utility>

#include "app/viewer/look.h"
#include "model/format/address.h"
#include "model/format/error.h"
#include "model/format/user_files.h"
#include "model/remote/run_survey.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {
namespace {

constexpr int kColumnWidth = 520;
constexpr int kLookIntervalMs = 400;

QLabel* plain_label(const QString& text, const QString& style = {}) {
  auto* label = new QLabel(text);
  label->setTextFormat(Qt::PlainText);
  if (!style.isEmpty()) label->setStyleSheet("QLabel {" + style + '}');
  return label;
}

QLabel* quiet_label(const QString& text) {
  QLabel* label = plain_label(text);
  label->setForegroundRole(QPalette::PlaceholderText);
  return label;
}

void add_heading(QBoxLayout& column, const QString& text) {
  column.addSpacing(20);
  column.addWidget(plain_label(text, "font-weight: 600"));
}

QLayout* title_row() {
  auto* logo = new QLabel;
  logo->setPixmap(application_icon().pixmap(56));
  auto* words = new QVBoxLayout;
  words->setSpacing(0);
  words->addWidget(plain_label("Stepscope", "font-size: 22pt; font-weight: 600"));
  words->addWidget(quiet_label("Watch a PyTorch training run while it runs."));
  auto* row = new QHBoxLayout;
  row->setSpacing(14);
  row->addWidget(logo);
  row->addLayout(words, 1);
  return row;
}

QLabel* command_label(const QString& command) {
  QLabel* label = plain_label(
      command, "background: palette(base); border: 1px solid palette(mid); border-radius: 4px; padding: 8px");
  label->setFont(fixed_font());
  label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  return label;
}

QStringList running_captures() {
  QStringList captures;
  try {
    for (const std::string& path : noted_runs(is_being_recorded)) captures << QFile::decodeName(path.c_str());
  } catch (const Error&) {
    return {};  // Without a home folder, no run is noted.
  }
  return captures;
}

}  // namespace

bool is_address(const QString& source) { return looks_like_address(source.toStdString()); }

QString source_name(const QString& source) {
  QString name = is_address(source) ? source : QFileInfo(QDir(source).absolutePath()).fileName();
  for (const QString ending : {".stepscope", ".gz", ".json"}) {
    if (name.endsWith(ending) && name != ending) name.chop(ending.size());
  }
  return display_text(name.toStdString());
}

StartPage::StartPage(const QList<QAction*>& open_actions, QWidget* parent)
    : QWidget(parent), live_slot_(new QVBoxLayout), recent_slot_(new QVBoxLayout) {
  auto* content = new QWidget(this);
  content->setFixedWidth(kColumnWidth);
  auto* column = new QVBoxLayout(content);
  column->setContentsMargins({});
  column->addLayout(title_row());
  column->addLayout(live_slot_);

  add_heading(*column, "Record a run");
  column->addWidget(command_label("stepscope run train.py"));
  column->addWidget(quiet_label("The script needs no change. A window opens on the run as it trains."));

  add_heading(*column, "Open a capture or a torch.profiler trace, or drop one here");
  auto* buttons = new QHBoxLayout;
  for (QAction* action : open_actions) {
    auto* button = new QPushButton(action->text().remove('&'), content);
    button->setMinimumHeight(32);
    connect(button, &QPushButton::clicked, action, &QAction::trigger);
    buttons->addWidget(button);
  }
  column->addLayout(buttons);
  column->addLayout(recent_slot_);

  auto* page = new QVBoxLayout(this);
  page->setSizeConstraint(QLayout::SetNoConstraint);
  page->addStretch(2);
  page->addWidget(content, 0, Qt::AlignHCenter);
  page->addStretch(3);

  auto* timer = new QTimer(this);
  connect(timer, &QTimer::timeout, this, &StartPage::look_for_live_runs);
  timer->start(kLookIntervalMs);
}

StartPage::~StartPage() {
  if (looking_.valid()) looking_.wait_for(std::chrono::seconds(1));
}

// On a thread that can be left behind, since some run's disk may hang.
void StartPage::look_for_live_runs() {
  if (looking_.valid()) {
    if (looking_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    if (const QStringList found = looking_.get(); std::exchange(live_, found) != found)
      fill(*live_slot_, "Running now", live_);
  } else if (isVisible()) {
    std::packaged_task<QStringList()> task(running_captures);
    looking_ = task.get_future();
    std::thread(std::move(task)).detach();
  }
}

void StartPage::set_recent(const QStringList& sources) { fill(*recent_slot_, "Recent", sources); }

void StartPage::fill(QBoxLayout& slot, const QString& heading, const QStringList& sources) {
  if (const std::unique_ptr<QLayoutItem> old{slot.takeAt(0)}) {
    old->widget()->hide();
    old->widget()->deleteLater();  // One of its buttons may be the caller.
  }
  auto* holder = new QWidget(this);
  slot.addWidget(holder);
  auto* list = new QVBoxLayout(holder);
  list->setContentsMargins({});
  list->setSpacing(1);
  if (!sources.isEmpty()) add_heading(*list, heading);
  for (const QString& source : sources) {
    const auto fitted = [this](const QString& text) {
      return fontMetrics().elidedText(text, Qt::ElideMiddle, (kColumnWidth / 2) - 16);
    };
    auto* button = new QToolButton(holder);
    button->setAutoRaise(true);
    button->setCursor(Qt::PointingHandCursor);
    button->setStyleSheet(
        "QToolButton { color: palette(link); border: none; padding: 3px 0; }"
        "QToolButton:hover, QToolButton:focus { text-decoration: underline; }");
    button->setText(fitted(source_name(source)).replace("&", "&&"));
    button->setToolTip(tooltip_text(source));
    connect(button, &QToolButton::clicked, this, [this, source] { Q_EMIT chosen(source); });
    auto* row = new QHBoxLayout;
    row->addWidget(button);
    row->addStretch();
    if (!is_address(source))
      row->addWidget(quiet_label(fitted(display_text(QFileInfo(source).path().toStdString()))));
    list->addLayout(row);
  }
}

void WaitingPage::set_message(const QString& title, const QString& hint) {
  title_ = title;
  hint_ = hint;
  setAccessibleName(title);
  setAccessibleDescription(hint);
  update();
}

void WaitingPage::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().background);
  paint_empty_message(painter, rect(), title_, hint_);
}

}  // namespace stepscope
