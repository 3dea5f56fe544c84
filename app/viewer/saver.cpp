#include "app/viewer/saver.h"

#include <QDateTime>
#include <QFile>
#include <QFileInfo>

#include "model/export/pack.h"
#include "widgets/shared/text.h"

namespace stepscope {

Saver::Saver() {
  timer_.setInterval(50);
  connect(&timer_, &QTimer::timeout, this, [this] { Q_EMIT progressed(bytes_done_, bytes_total_); });
}

void Saver::save(const QString& source, const QString& path, Overwrite overwrite) {
  stop_ = {};
  bytes_done_ = 0;
  bytes_total_ = 0;
  timer_.start();
  // A stop source of its own, because a cancelled job would not say whether the file was written.
  const auto pack = [this, source, path, overwrite, stop = stop_](const std::stop_token& closing) {
    std::stop_source own = stop;
    const std::stop_callback on_closing(closing, [&own] { own.request_stop(); });
    const ReadOptions options{.stop = own.get_token(), .on_progress = [this](const SourceProgress& progress) {
                                bytes_done_ = progress.bytes_done;
                                bytes_total_ = progress.bytes_total;
                              }};
    SaveResult result{.path = path};
    const QDateTime written_before = QFileInfo(path).metadataChangeTime();
    try {
      for (const Repair& repair : pack_capture(QFile::encodeName(source).toStdString(),
                                               QFile::encodeName(path).toStdString(), overwrite, options)) {
        result.repairs << display_text(repair.message);
      }
      result.saved = !own.stop_requested() || QFileInfo(path).metadataChangeTime() != written_before;
    } catch (const std::exception& error) {
      if (!own.stop_requested()) result.error = display_text(error.what());
    }
    return result;
  };
  job_.start(pack, [this](const SaveResult& result) {
    timer_.stop();
    Q_EMIT finished(result);
  });
}

}  // namespace stepscope
