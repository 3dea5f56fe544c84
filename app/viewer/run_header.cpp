#include "app/viewer/run_header.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QPainter>
#include <QToolButton>

#include "app/viewer/look.h"
#include "widgets/shared/painting.h"
#include "widgets/shared/recording_commands.h"
#include "widgets/shared/text.h"
#include "widgets/shared/theme.h"

namespace stepscope {

using ThemeColour = QColor Theme::*;

// Plain text. When the window is narrow it keeps its first clause, and then that is elided.
class HeaderLabel final : public QLabel {
 public:
  explicit HeaderLabel(QWidget* parent) : QLabel(parent) { setTextFormat(Qt::PlainText); }

  void set(const QString& text, ThemeColour colour, const QString& tooltip) {
    colour_ = colour;
    setText(text);
    setToolTip(tooltip.isEmpty() ? QString() : tooltip_text(tooltip));
    setVisible(!text.isEmpty());
    update();
  }

  void make_pill() { padding_ = 9; }
  void let_shrink() { shrinks_ = true; }

  QSize sizeHint() const override {
    return {fontMetrics().horizontalAdvance(text()) + (2 * padding_) + 2, fontMetrics().height() + 6};
  }

  QSize minimumSizeHint() const override { return shrinks_ ? sizeHint().boundedTo({1, 99}) : sizeHint(); }

 private:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    if (padding_ > 0) {
      painter.setRenderHint(QPainter::Antialiasing);
      painter.setPen(Qt::NoPen);
      painter.setBrush(with_alpha(theme().*colour_, 0.16F));
      painter.drawRoundedRect(rect(), height() / 2.0, height() / 2.0);
    }
    painter.setPen(theme().*colour_);
    const QRect area = rect().adjusted(padding_, 0, -padding_, 0);
    const bool fits = fontMetrics().horizontalAdvance(text()) <= area.width();
    const QString shown = fits || !shrinks_ ? text() : text().section(',', 0, 0);
    painter.drawText(area, Qt::AlignLeft | Qt::AlignVCenter,
                     fontMetrics().elidedText(shown, Qt::ElideRight, area.width()));
  }

  ThemeColour colour_ = &Theme::text;
  int padding_ = 0;
  bool shrinks_ = false;
};

namespace {

struct StateLook {
  const char* text;
  ThemeColour colour;
  const char* meaning;
};

StateLook look_of(const LoadStatus& status, const Session& session) {
  if (session.paused()) return {"Paused", &Theme::warning, "The views stand still. Recording goes on."};
  switch (status.state) {
    case LoadState::Loading:
      return {"Loading", &Theme::selection, "The capture is still being read."};
    case LoadState::Live:
      if (session.process() && is_recording_paused(*session.process()))
        return {"Not recording", &Theme::warning, "The recording is paused. Training goes on."};
      return {"Live", &Theme::good, "Connected to the running job."};
    case LoadState::Stalled:
      return {"Stalled", &Theme::warning, "The job has stopped answering. Still trying."};
    case LoadState::Cancelled:
      return {"Partial", &Theme::warning, "Loading was cancelled. This is what had been read."};
    default:
      break;
  }
  if (status.errors.isEmpty()) {
    if (session.snapshot()->complete)
      return {"Ended", &Theme::muted_text, "The run ended, and all of it was read."};
    if (session.process() && session.process()->interrupted)
      return {"Interrupted", &Theme::warning, "The run is incomplete: it was ended with Ctrl-C."};
  }
  return {"Incomplete", &Theme::warning, "The run was still going or was killed, or its capture is damaged."};
}

}  // namespace

RunHeader::RunHeader(Session& session, QMenu& recording, QWidget* parent)
    : QToolBar("Header", parent),
      session_(session),
      refresher_(session, *this, [this](const ViewState& state, const std::stop_token& /*stop*/) {
        return [this, facts = run_facts(state)] { show_facts(facts); };
      }) {
  setMovable(false);
  setIconSize({16, 16});
  toggleViewAction()->setVisible(false);
  back_ = add_control("Back", QKeySequence::Back, "Back to the previous selection");
  forward_ = add_control("Forward", QKeySequence::Forward, "Forward to the next selection");

  tags_ = new QWidget(this);
  auto* layout = new QHBoxLayout(tags_);
  layout->setContentsMargins(8, 0, 8, 0);
  layout->setSpacing(14);
  name_ = add_tag("name");
  state_ = add_tag("state");
  step_ = add_tag("step");
  detail_ = add_tag("detail");
  dropped_ = add_tag("dropped");
  overhead_ = add_tag("overhead");
  layout->addStretch();
  name_->setStyleSheet("QLabel { font-weight: 600; }");
  overhead_->let_shrink();
  state_->make_pill();
  addWidget(tags_);

  processes_ = new QComboBox(this);
  processes_->setObjectName("processes");
  processes_->setAccessibleName("Process");
  processes_->setToolTip("The process that the panels show");
  processes_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  processes_->setStyleSheet("QComboBox { combobox-popup: 0; }");  // Hundreds of ranks scroll in a short list.
  processes_->setMaxVisibleItems(16);
  processes_slot_ = addWidget(processes_);
  record_ = new QToolButton(this);
  record_->setText("Record");
  record_->setToolTip("Record steps in full, change the level of detail, or pause the recording");
  record_->setPopupMode(QToolButton::InstantPopup);
  record_->setMenu(&recording);
  addWidget(record_);
  follow_ = add_control("Follow", {Qt::CTRL | Qt::Key_End}, "Keep to the newest data");
  pause_ = add_control("Pause", {Qt::CTRL | Qt::Key_P}, "Hold the views still while recording goes on");
  for (QAction* toggle : {follow_, pause_}) toggle->setCheckable(true);
  add_search();

  connect(back_, &QAction::triggered, &session, &Session::go_back);
  connect(forward_, &QAction::triggered, &session, &Session::go_forward);
  connect(pause_, &QAction::triggered, &session, &Session::set_paused);
  connect(follow_, &QAction::triggered, this, [this](bool follow) {
    if (follow) session_.set_paused(false);
    session_.set_following(follow);
  });
  connect(processes_, &QComboBox::activated, this,
          [this] { session_.select_process(StreamId{processes_->currentData().toULongLong()}); });
  for (const auto signal :
       {&Session::snapshot_changed, &Session::selection_changed, &Session::live_state_changed}) {
    connect(&session, signal, this, &RunHeader::show_state);
  }
  paint_icons();
  show_state();
}

QAction* RunHeader::add_control(const QString& text, const QKeySequence& shortcut, const QString& help) {
  QAction* action = addAction(text);
  action->setShortcut(shortcut);
  action->setToolTip(help + " (" + shortcut.toString(QKeySequence::NativeText) + ')');
  action->setIconVisibleInMenu(false);
  return action;
}

HeaderLabel* RunHeader::add_tag(const char* object_name) {
  auto* tag = new HeaderLabel(tags_);
  tag->setObjectName(object_name);
  tag->setSizePolicy(QSizePolicy::Maximum, QSizePolicy::Fixed);
  tags_->layout()->addWidget(tag);
  return tag;
}

void RunHeader::add_search() {
  search_ = new QLineEdit(this);
  search_->setObjectName("search");
  search_->setAccessibleName("Search");
  search_->setToolTip("Ctrl+F. Enter finds the next match, Shift+Enter the previous.");
  search_->setClearButtonEnabled(true);
  search_->installEventFilter(this);
  search_glyph_ = search_->addAction(QIcon(), QLineEdit::LeadingPosition);
  addWidget(search_);
  connect(search_, &QLineEdit::textChanged, &session_, &Session::set_search_text);
  connect(&session_, &Session::search_text_changed, this, [this] {
    if (search_->text() != session_.search_text()) search_->setText(session_.search_text());
  });
}

void RunHeader::focus_search() {
  search_->setFocus(Qt::ShortcutFocusReason);
  search_->selectAll();
}

bool RunHeader::eventFilter(QObject* watched, QEvent* event) {
  const bool pressed = event->type() == QEvent::KeyPress;
  if (watched != search_ || (!pressed && event->type() != QEvent::ShortcutOverride)) return false;
  const auto& key = *static_cast<QKeyEvent*>(event);
  if (key.key() != Qt::Key_Escape && key.key() != Qt::Key_Return && key.key() != Qt::Key_Enter) return false;
  event->accept();
  if (!pressed) return true;
  if (key.key() == Qt::Key_Escape) {
    search_->clear();
    Q_EMIT search_left();
  } else if (key.modifiers().testFlag(Qt::ShiftModifier)) {
    Q_EMIT previous_requested();
  } else {
    Q_EMIT next_requested();
  }
  return true;
}

void RunHeader::changeEvent(QEvent* event) {
  QToolBar::changeEvent(event);
  const bool new_theme = event->type() == QEvent::PaletteChange || event->type() == QEvent::StyleChange;
  if (new_theme && search_glyph_) paint_icons();
}

// A toolbar hides what does not fit, and the search box comes last.
void RunHeader::resizeEvent(QResizeEvent* event) {
  const bool is_roomy = width() >= kRoomyWidth;
  for (QWidget* button : {static_cast<QWidget*>(record_), widgetForAction(follow_), widgetForAction(pause_)})
    button->setProperty("toolButtonStyle", is_roomy ? Qt::ToolButtonTextBesideIcon : Qt::ToolButtonIconOnly);
  name_->setMaximumWidth(is_roomy ? 240 : 100);
  search_->setFixedWidth(is_roomy ? 210 : 140);
  search_->setPlaceholderText(is_roomy ? "Find operator or module" : "Find");
  QToolBar::resizeEvent(event);
}

void RunHeader::paint_icons() {
  back_->setIcon(glyph_icon("back"));
  forward_->setIcon(glyph_icon("forward"));
  record_->setIcon(glyph_icon("record"));
  follow_->setIcon(glyph_icon("follow"));
  pause_->setIcon(glyph_icon("pause"));
  search_glyph_->setIcon(glyph_icon("search"));
}

void RunHeader::set_run(const QString& name, const QString& location, const LoadStatus& status) {
  name_->set(name, &Theme::text, location);
  status_ = status;
  show_state();
}

void RunHeader::show_state() {
  const StateLook look = look_of(status_, session_);
  state_->set(look.text, look.colour, look.meaning);
  back_->setEnabled(session_.can_go_back());
  forward_->setEnabled(session_.can_go_forward());
  record_->setEnabled(session_.live());
  follow_->setEnabled(session_.live());
  follow_->setChecked(session_.live() && session_.following());
  pause_->setEnabled(session_.live() || session_.paused());
  pause_->setChecked(session_.paused());
  show_processes();
}

// Changes only the entries that differ, so that an open list stays open.
void RunHeader::show_processes() {
  const auto& processes = session_.snapshot()->processes;
  const int count = static_cast<int>(processes.size());
  const auto shown = session_.process();
  while (processes_->count() > count) processes_->removeItem(count);
  for (int at = 0; at < count; ++at) {
    const QVariant stream = QVariant::fromValue<qulonglong>(raw(processes[at]->stream));
    if (at == processes_->count()) processes_->addItem({});
    processes_->setItemText(at, display_text(processes[at]->label()));
    processes_->setItemData(at, stream);
    if (processes[at] == shown && processes_->currentIndex() != at) processes_->setCurrentIndex(at);
  }
  processes_slot_->setVisible(count > 1);
}

void RunHeader::show_facts(const RunFacts& facts) {
  step_->set(facts.step, &Theme::text, "Finished steps, numbered from 0." + facts.step_remark);
  detail_->set(facts.detail, &Theme::muted_text,
               "Steps with operators, modules and tensors. The others keep phases, loss and gradient norms.");
  dropped_->set(facts.dropped, facts.any_dropped ? &Theme::warning : &Theme::muted_text,
                "Records lost to full buffers. Training never waits for the recorder.");
  overhead_->set(facts.overhead, &Theme::muted_text, facts.overhead + '\n' + facts.overhead_tooltip);
}

}  // namespace stepscope
