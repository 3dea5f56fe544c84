// Runs for the window to open, in a folder that lasts for one test.
#pragma once

#include <QDir>
#include <QTemporaryDir>
#include <QTest>

#include <memory>
#include <optional>

#include "capture/publish/publisher.h"
#include "model/export/pack.h"
#include "tests/support/synthetic_run.h"
#include "widgets/shared/theme.h"

namespace stepscope {

// A synthetic run behind a real publisher: real files, and a real socket if it has an address.
class Trainer final : public RecordSink {
 public:
  explicit Trainer(const QString& folder, const QString& address = {}, std::optional<int> rank_of_two = {})
      : run_({.ranks = rank_of_two ? 2 : 1}), only_(SyntheticRun::stream(rank_of_two.value_or(0))) {
    QDir().mkpath(folder);
    publisher_ = std::make_unique<Publisher>(PublisherOptions{folder.toStdString(), address.toStdString()});
  }

  Trainer& train(std::int64_t steps) {
    run_.add_steps(*this, steps);
    return *this;
  }

  void finish() {
    run_.finish(*this);
    publisher_.reset();
  }

 private:
  void add(StreamId stream, Definitions definitions) override {
    if (stream == only_) publisher_->publish(definitions);
  }
  void add(StreamId stream, Summary summary) override {
    if (stream == only_) publisher_->publish(std::move(summary));
  }
  void add(StreamId stream, Detail detail) override {
    QVERIFY(stream != only_ || publisher_->publish(detail));
  }
  void add(Repair /*repair*/) override {}

  SyntheticRun run_;
  StreamId only_;
  std::unique_ptr<Publisher> publisher_;
};

inline QByteArray contents_of(const QString& path) {
  QFile file(path);
  return file.open(QIODevice::ReadOnly) ? file.readAll() : QByteArray();
}

inline void write_file(const QString& path, const QByteArray& contents) {
  QFile file(path);
  QVERIFY(file.open(QIODevice::WriteOnly));
  file.write(contents);
}

class ScratchRuns {
 protected:
  void begin_afresh() {
    apply_theme(ThemeChoice::Light);
    folder_ = std::make_unique<QTemporaryDir>();
    qputenv("XDG_STATE_HOME", QFile::encodeName(path("state")));  // Other tests' runs are not listed.
    capture_ = path("run.stepscope");
    packed_ = path("packed.stepscope");
    Trainer(capture_).train(12).finish();
    pack_capture(capture_.toStdString(), packed_.toStdString(), Overwrite::Refuse);
  }

  QString path(const QString& name) const { return folder_->filePath(name); }
  QString settings() const { return path("settings.ini"); }
  QString address() const { return "ipc://" + path("socket"); }

  std::unique_ptr<QTemporaryDir> folder_;
  QString capture_;  // Of 12 steps,
  QString packed_;   // and the same as one file.
};

}  // namespace stepscope
