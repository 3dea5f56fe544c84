// Feeds a session from a synthetic run and works a widget as a user would.
#pragma once

#include <QApplication>
#include <QTest>
#include <QToolTip>
#include <QWheelEvent>

#include <functional>

#include "model/store/store.h"
#include "tests/support/synthetic_run.h"
#include "widgets/shared/background_job.h"
#include "widgets/shared/session.h"

namespace stepscope {

// The hooks change records on their way to the store.
class Feed final : public RecordSink {
 public:
  explicit Feed(Session& session, const SyntheticOptions& options = {}) : session_(session), run_(options) {}

  void add_steps(std::int64_t count) {
    run_.add_steps(*this, count);
    session_.set_snapshot(store_.snapshot());
  }

  void add(StreamId stream, Definitions definitions) override { pass(stream, definitions, edit_definitions); }
  void add(StreamId stream, Summary summary) override { pass(stream, summary, edit_summary); }
  void add(StreamId stream, Detail detail) override { pass(stream, detail, edit_detail); }
  void add(Repair repair) override { store_.add(std::move(repair)); }

  std::function<void(Definitions&)> edit_definitions;
  std::function<void(Summary&)> edit_summary;
  std::function<void(Detail&)> edit_detail;

 private:
  template <typename Record>
  void pass(StreamId stream, Record& record, const std::function<void(Record&)>& edit) {
    if (edit) edit(record);
    store_.add(stream, std::move(record));
  }

  Session& session_;
  SyntheticRun run_;
  Store store_;
};

inline bool eventually(const std::function<bool()>& condition) { return QTest::qWaitFor(condition, 60'000); }

inline void finish_jobs() {
  QVERIFY(eventually([] { return !BackgroundJob::any_busy(); }));
}

inline void show_at(QWidget& widget, QSize size) {
  widget.resize(size);
  widget.show();
  QVERIFY(QTest::qWaitForWindowExposed(&widget));
}

inline void move_mouse(QWidget& widget, QPoint to, Qt::MouseButtons held = {}) {
  QMouseEvent event(QEvent::MouseMove, to, widget.mapToGlobal(to), Qt::NoButton, held, {});
  QApplication::sendEvent(&widget, &event);
}

inline QString tooltip_at(QWidget& widget, QPoint point) {
  move_mouse(widget, point);
  return QToolTip::text();
}

inline void click_at(QWidget& widget, QPoint point) { QTest::mouseClick(&widget, Qt::LeftButton, {}, point); }

inline void drag(QWidget& widget, QPoint from, QPoint to, Qt::KeyboardModifiers modifiers = {}) {
  QTest::mousePress(&widget, Qt::LeftButton, modifiers, from);
  move_mouse(widget, (from + to) / 2, Qt::LeftButton);
  move_mouse(widget, to, Qt::LeftButton);
  QTest::mouseRelease(&widget, Qt::LeftButton, modifiers, to);
}

inline void turn_wheel(QWidget& widget, QPoint at, int notches, Qt::KeyboardModifiers modifiers = {}) {
  QWheelEvent event(at, widget.mapToGlobal(at), {}, {0, notches * 120}, {}, modifiers, Qt::NoScrollPhase,
                    false);
  QApplication::sendEvent(&widget, &event);
}

inline int pixels_of(QWidget& widget, const QColor& colour, const QRect& area) {
  const QImage image = widget.grab(area).toImage();
  int count = 0;
  for (int y = 0; y < image.height(); ++y) {
    for (int x = 0; x < image.width(); ++x) count += static_cast<int>(image.pixel(x, y) == colour.rgb());
  }
  return count;
}

}  // namespace stepscope
