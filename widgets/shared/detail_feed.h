// Reads the pages that the selection and the timeline need, off the GUI thread, and lets the others go.
// Private to the Session.
#pragma once

#include <QObject>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "model/store/page_directory.h"
#include "widgets/shared/background_job.h"

namespace stepscope {

class Session;

class DetailFeed final : public QObject {
 public:
  // Owned by the session. Calls `on_change` from the event loop when shown() may give something else.
  DetailFeed(Session& session, std::function<void()> on_change);

  // The session's snapshot with the wanted pages that are at hand; the others are then read. Never waits.
  // What has not changed keeps its pointer.
  SnapshotPtr shown();
  // Waits for the pages of this time, so that the next shown() has them.
  void read_now(const Process& process, TimeRange time);

 private:
  using ProcessPtr = std::shared_ptr<const Process>;
  using Lacking = std::vector<std::pair<std::shared_ptr<const PageDirectory>, std::size_t>>;
  using Kept = std::map<PageKey, PageContentPtr>;

  struct Shown {
    ProcessPtr as_read;
    PageContents contents;
    ProcessPtr process;
  };

  std::vector<std::size_t> wanted_pages(const Process& process, std::size_t budget_bytes) const;
  Shown show(const ProcessPtr& process, std::size_t budget_bytes, Kept& kept, Lacking& lacking) const;
  void read(Lacking lacking);

  Session& session_;
  std::function<void()> on_change_;
  Kept kept_;
  std::optional<std::pair<StreamId, TimeRange>> last_awaited_;
  std::map<StreamId, Shown> shown_;
  SnapshotPtr as_read_;
  SnapshotPtr snapshot_;
  BackgroundJob job_;
};

}  // namespace stepscope
