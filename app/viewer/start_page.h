// What the window shows while it has no run: those going on here, how to open one, and how to record one.
#pragma once

#include <QList>
#include <QStringList>
#include <QWidget>

#include <future>

class QBoxLayout;

namespace stepscope {

class StartPage final : public QWidget {
  Q_OBJECT

 public:
  StartPage(const QList<QAction*>& open_actions, QWidget* parent);
  ~StartPage() override;

  void set_recent(const QStringList& sources);

 Q_SIGNALS:
  void chosen(const QString& source);

 private:
  void look_for_live_runs();
  void fill(QBoxLayout& slot, const QString& heading, const QStringList& sources);

  QBoxLayout* live_slot_;
  QBoxLayout* recent_slot_;
  QStringList live_;
  std::future<QStringList> looking_;
};

// In place of the views while a run has no data.
class WaitingPage final : public QWidget {
 public:
  using QWidget::QWidget;

  void set_message(const QString& title, const QString& hint);
  const QString& title() const { return title_; }

 private:
  void paintEvent(QPaintEvent* event) override;

  QString title_;
  QString hint_;
};

bool is_address(const QString& source);
QString source_name(const QString& source);  // Without its folder and ending; safe to show.

}  // namespace stepscope
