#include "widgets/lineage/lineage_view.h"

#include <QBoxLayout>
#include <QScopedValueRollback>

#include "model/format/error.h"
#include "widgets/lineage/graph_cache.h"
#include "widgets/lineage/graph_canvas.h"
#include "widgets/lineage/lineage_bar.h"
#include "widgets/lineage/picture_builder.h"
#include "widgets/lineage/picture_saving.h"
#include "widgets/shared/memory_feed.h"

namespace stepscope {
namespace {

Selection parts_that_matter(const Session& session) {
  Selection parts = session.selection();
  if (const auto process = session.process()) parts.process = process->stream;
  parts.optimizer = OptimizerId::None;
  parts.group.reset();
  parts.moment_ns.reset();
  return parts;
}

QString caption_of(const Located& located) {
  if (!located.exploration) return {};
  const LineageGraph& graph = *located.exploration->graph();
  const NodeIndex focus = located.exploration->focus();
  const std::string role = graph.node(focus).is_tensor() ? graph.role_text(focus) : "";
  QString caption = QString("Step %1").arg(graph.step());
  if (!graph.complete()) caption += located.provisional ? ", not all read yet" : ", only partly recorded";
  caption += QStringLiteral(" · ") + display_text(role.empty() ? graph.label(focus) : role);
  return located.remark.isEmpty() ? caption : caption + " (" + located.remark + ')';
}

}  // namespace

LineageView::LineageView(Session& session, QWidget* parent)
    : QWidget(parent),
      session_(session),
      bar_(new LineageBar(session, this)),
      canvas_(new GraphCanvas(this)) {
  auto* layout = new QVBoxLayout(this);
  layout->setContentsMargins({});
  layout->setSpacing(0);
  layout->addWidget(bar_);
  layout->addWidget(canvas_, 1);
  setFocusProxy(canvas_);
  canvas_->show_message(QStringLiteral("Following the tensors…"), {});

  connect(&session, &Session::selection_changed, this, &LineageView::follow_selection);
  connect(&session, &Session::snapshot_changed, this, &LineageView::follow_data);
  connect(&session, &Session::live_state_changed, this, &LineageView::follow_data);
  connect(&MemoryFeed::of(session), &MemoryFeed::changed, this, &LineageView::colour_by_category);
  connect(canvas_, &GraphCanvas::chosen, this, &LineageView::choose);
  connect(canvas_, &GraphCanvas::centre_requested, this, &LineageView::centre_on);
  connect(canvas_, &GraphCanvas::expansion_requested, this, &LineageView::expand);
  connect(canvas_, &GraphCanvas::fold_requested, this, &LineageView::fold);
  connect(bar_, &LineageBar::look_up_requested, this, &LineageView::look_up);
  connect(bar_, &LineageBar::offer_taken, this, &LineageView::take_offer);
  connect(bar_, &LineageBar::fit_requested, canvas_, &GraphCanvas::fit);
  connect(bar_, &LineageBar::save_requested, this, &LineageView::save);
}

void LineageView::showEvent(QShowEvent* /*event*/) { follow_data(); }

void LineageView::follow_selection() {
  if (choosing_) answered_ = parts_that_matter(session_);
  if (!isVisible() || answered_ == parts_that_matter(session_)) return;
  look_up_job_.cancel();
  ask(ViewState::of(session_));
}

// New steps leave the picture as it is: only an answer that lacked data is worked out again.
void LineageView::follow_data() {
  if (answered_ && answered_->process != StreamId::None && !session_.snapshot()->find(answered_->process)) {
    picture_job_.cancel();
    look_up_job_.cancel();
    answered_.reset();
    show_located({}, std::nullopt);
    forget_cached_lineage();
  }
  if (!isVisible()) return;
  follow_selection();
  if (located_.provisional && !locating_) {
    ViewState state = ViewState::of(session_);
    if (located_.step) state.selection.step = located_.step;
    ask(state);
  }
  update_bar();
}

void LineageView::ask(const ViewState& state) {
  answered_ = parts_that_matter(session_);
  locating_ = true;
  picture_job_.start(
      [state, fonts = PictureFonts::of_application()](const std::stop_token& stop) {
        Located located = locate(state, stop);
        const bool draw = located.exploration && !stop.stop_requested();
        auto picture = draw ? build_picture(*located.exploration, fonts) : std::nullopt;
        return std::pair(std::move(located), std::move(picture));
      },
      [this, snapshot = state.snapshot,
       live = state.live](std::pair<Located, std::optional<Picture>> answer) {
        show_located(std::move(answer.first), std::move(answer.second));
        if (snapshot != session_.snapshot() || live != session_.live()) follow_data();
      });
}

void LineageView::show_located(Located located, std::optional<Picture> picture) {
  locating_ = false;
  located_ = std::move(located);
  bar_->show_error({});
  if (located_.exploration) {
    show_picture(std::move(picture), std::nullopt);
  } else {
    canvas_->show_message(located_.reason, located_.remedy);
    update_bar();
  }
}

void LineageView::redraw(std::optional<NodeKey> anchor) {
  picture_job_.start(
      [exploration = *located_.exploration, fonts = PictureFonts::of_application()](const std::stop_token&) {
        return build_picture(exploration, fonts);
      },
      [this, anchor](std::optional<Picture> picture) { show_picture(std::move(picture), anchor); });
}

void LineageView::show_picture(std::optional<Picture> picture, std::optional<NodeKey> anchor) {
  if (!picture) {
    canvas_->show_message("Graphviz could not lay this graph out", "Select a tensor or an operator near it.");
  } else if (anchor) {
    canvas_->replace_picture(std::make_shared<Picture>(std::move(*picture)), *anchor);
  } else {
    canvas_->open_picture(std::make_shared<Picture>(std::move(*picture)));
  }
  colour_by_category();
  update_bar();
}

// Categories take the memory of every earlier step, so the picture does not wait for them.
void LineageView::colour_by_category() {
  if (!canvas_->picture()) return;
  const LineageGraph& graph = *located_.exploration->graph();
  const ProcessMemoryPtr memory = MemoryFeed::of(session_).find(graph.stream());
  const StepMemoryPtr step = memory ? memory->run->of_step(graph.step()) : nullptr;
  if (!step || !step->complete) return;
  auto coloured = std::make_shared<Picture>(*canvas_->picture());
  add_categories(*coloured, *step);
  canvas_->recolour(std::move(coloured));
}

void LineageView::update_bar() {
  QString offer = located_.offer ? located_.offer->text : QString();
  const auto process = session_.process();
  if (process && located_.exploration && !session_.selection().step && !session_.selection().range &&
      session_.selection().tensor == TensorId::None) {
    const History& history = process->history;
    if (history.nearest_detailed_step(std::ssize(history.steps) - 1) != located_.step) offer = "Show latest";
  }
  bar_->show_state(caption_of(located_), offer, canvas_->picture() != nullptr);
}

void LineageView::take_offer() {
  if (located_.offer) {
    select_subject(session_, Selection(located_.offer->subject));
  } else {
    ask(ViewState::of(session_));
  }
}

void LineageView::choose(const PictureNode& node) {
  if (locating_ || (node.key.kind == Shape::Group && node.subject.module == ModuleId::None)) return;
  const QScopedValueRollback guard(choosing_, true);
  select_subject(session_, node.subject);
}

void LineageView::centre_on(const PictureNode& node) {
  if (locating_) return;
  choose(node);
  located_.exploration = Exploration::around(located_.exploration->graph(), node.key.id);
  located_.remark.clear();
  redraw(std::nullopt);
}

void LineageView::expand(const NodeKey& key, Side side) {
  if (locating_) return;
  if (located_.exploration->expand(key, side)) {
    redraw(key);
  } else if (located_.exploration->full()) {
    bar_->show_error("The graph is as large as it gets. Double-click a node to go on from there.");
  }
}

void LineageView::fold(const NodeKey& group) {
  if (locating_) return;
  located_.exploration->toggle_collapsed(group);
  redraw(group);
}

void LineageView::look_up(const QString& text) {
  ViewState state = ViewState::of(session_);
  if (!state.selection.step) state.selection.step = located_.step;
  look_up_job_.start(
      [state, text](const std::stop_token& stop) -> std::pair<Selection, QString> {
        try {
          return {subject_named(state, text, stop), {}};
        } catch (const Error& error) {
          return {{}, display_text(error.what())};
        }
      },
      [this](const std::pair<Selection, QString>& answer) {
        bar_->show_error(answer.second);
        if (!answer.second.isEmpty()) return;
        answered_.reset();  // Also when it is selected already.
        select_subject(session_, answer.first);
        follow_selection();
        canvas_->setFocus();
      });
}

void LineageView::save() {
  ask_and_save(*this, canvas_->picture(), caption_of(located_),
               [this](const QString& error) { bar_->show_error(error); });
}

}  // namespace stepscope
