#include "app/viewer/saver.h"

#include <QDateTime>
#include <QFile>
#include <QFileInfo>

#include <algorithm>

#include "model/analysis/recording_facts.h"
#include "model/export/chrome/chrome.h"
#include "model/export/csv.h"
#include "model/export/pack.h"
#include "model/format/error.h"
#include "model/store/paging.h"
#include "widgets/shared/text.h"

namespace stepscope {
namespace {

std::string native_path(const QString& path) { return QFile::encodeName(path).toStdString(); }

}  // namespace

Saver::Saver() {
  timer_.setInterval(50);
  connect(&timer_, &QTimer::timeout, this, [this] { Q_EMIT progressed(bytes_done_, bytes_total_); });
}

void Saver::save(const QString& source, const QString& path, Overwrite overwrite) {
  start(path, [from = native_path(source), to = native_path(path), overwrite](const ReadOptions& options) {
    QStringList remarks;
    for (const Repair& repair : pack_capture(from, to, overwrite, options))
      remarks << display_text(repair.message);
    return remarks;
  });
}

void Saver::export_as(const SnapshotPtr& snapshot, const QString& path, Overwrite overwrite) {
  start(path, [snapshot, to = native_path(path), overwrite](const ReadOptions& options) {
    QStringList remarks;
    if (is_chrome_path(to)) {
      const std::size_t files = export_chrome(*snapshot, to, overwrite, options.stop).size();
      if (files > 1) remarks << QString("Each of %1 processes has a file there.").arg(files);
    } else if (to.ends_with(".csv")) {
      OutputFile file(to, overwrite);
      export_csv(*snapshot, file);
      if (std::ranges::any_of(snapshot->processes, [](const auto& each) { return is_sampled(*each); }))
        remarks << "Its rows are those of sampled steps.";
    } else {
      throw Error("cannot export to " + to + "; give it the ending .json, .json.gz or .csv");
    }
    if (paging_loss(*snapshot)) remarks << "Some operators could not be read, and are left out.";
    return remarks;
  });
}

void Saver::start(const QString& path, const Write& write) {
  stop_ = {};
  bytes_done_ = 0;
  bytes_total_ = 0;
  timer_.start();
  // A stop source of its own, because a cancelled job would not say whether the file was written.
  const auto work = [this, path, write, stop = stop_](const std::stop_token& closing) {
    std::stop_source own = stop;
    const std::stop_callback on_closing(closing, [&own] { own.request_stop(); });
    const ReadOptions options{.stop = own.get_token(), .on_progress = [this](const SourceProgress& progress) {
                                bytes_done_ = progress.bytes_done;
                                bytes_total_ = progress.bytes_total;
                              }};
    SaveResult result{.path = path};
    const QDateTime written_before = QFileInfo(path).metadataChangeTime();
    try {
      result.remarks = write(options);
      result.saved = !own.stop_requested() || QFileInfo(path).metadataChangeTime() != written_before;
    } catch (const std::exception& error) {
      if (!own.stop_requested()) result.error = display_text(error.what());
    }
    return result;
  };
  job_.start(work, [this](const SaveResult& result) {
    timer_.stop();
    Q_EMIT finished(result);
  });
}

}  // namespace stepscope
