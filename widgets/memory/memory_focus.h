// Which moment the Memory view describes.
#pragma once

#include <QObject>

#include "widgets/shared/memory_feed.h"
#include "widgets/tables/table.h"

namespace stepscope {

struct ShownMoment {
  StepMemoryPtr step;  // Complete. Null if nothing can be shown,
  Table why_not;       // and then this says why.
  std::int64_t time_ns = 0;
  QString name;  // "Step 12 at its peak"
};

// The selected moment, the highest of the selected range, or the peak of the selected step. With none of
// those, the run's peak, or while it is live that of its newest detailed step.
ShownMoment shown_moment(const ViewState& state);

// Follows the selection, except where that was made in the view's own rows: a tensor may lead to the earlier
// step that made it, and the rows must not change under the user's hand.
class MemoryFocus final : public QObject {
  Q_OBJECT

 public:
  MemoryFocus(Session& session, QObject* parent);

  Session& session() const { return session_; }
  ViewState state() const;
  void amend(ViewState& state) const;
  void select(const Selection& subject);  // Stays at the subject's moment, if it has one.

 Q_SIGNALS:
  void changed();  // Of the moment or of the data.

 private:
  Session& session_;
  const MemoryFeed& feed_;
  std::optional<std::int64_t> held_ns_;
  bool selecting_ = false;
};

}  // namespace stepscope
