#include "app/viewer/keys_sheet.h"

#include <QBoxLayout>
#include <QDialog>
#include <QMainWindow>
#include <QMenuBar>
#include <QTextBrowser>

#include <vector>

namespace stepscope {
namespace {

constexpr QSize kSheetSize{900, 680};

struct Binding {
  QString keys;
  QString effect;
};

struct Topic {
  QString title;
  std::vector<Binding> bindings;
};

std::vector<Topic> view_topics() {
  return {
      {"Timeline",
       {{"Wheel, W, S", "Zoom about the pointer"},
        {"Drag, Shift+wheel, A, D", "Pan"},
        {"Up, Down, Page Up, Page Down", "Scroll"},
        {"Shift+drag, drag on the ruler", "Select a range"},
        {"Double click, F", "Zoom to the selection"},
        {"0", "Show the whole run"},
        {"J", "Jump between forward and backward"},
        {"G", "Jump between a launch and its GPU work"},
        {"M", "Go to the peak of memory; also in Memory"}}},
      {"Steps, Gradients and Ranks",
       {{"Click, Left, Right, Home, End", "Select a step"},
        {"Wheel, W, S, 0", "Zoom, or show every step"},
        {"Up, Down", "Select a parameter or a rank"},
        {"Space", "Open or close a folded row of the heatmap"},
        {"Double click, Enter", "Show a gradient's elements"}}},
      {"Tables",
       {{"Ctrl+C", "Copy the table"}, {"Right click", "Save it as CSV; on a title, choose columns"}}},
      {"Findings",
       {{"Click, Up, Down", "Select a finding in every view"},
        {"Left, Right", "Close or open it"},
        {"Ctrl+C", "Copy it"}}},
      {"Tensor",
       {{"Wheel, W, S, 0", "Zoom, or show the whole tensor"},
        {"Drag, A, D, Page Up, Page Down", "Pan"},
        {"Click, arrow keys", "Mark an element"},
        {"J, Shift+J", "Jump to the next NaN or Inf, to the largest"},
        {"F, L, P, X, E", "Fetch, Log, Pin, Diff, Export"}}},
      {"Lineage",
       {{"Click, arrow keys", "Select a node"},
        {"Double click, Enter", "Centre the graph on it"},
        {"[, ]", "Show more upstream, downstream"},
        {"C", "Collapse or open its module"},
        {"Wheel, W, S", "Zoom"},
        {"Drag, Shift+wheel, A, D", "Pan"},
        {"0, F", "Show the whole graph, or its centre"}}},
  };
}

QString plain_text(const QAction& action) { return action.text().remove('&').remove(QStringLiteral("…")); }

std::vector<Topic> menu_topics(const QMenuBar& bar) {
  std::vector<Topic> topics;
  for (const QAction* menu : bar.actions()) {
    topics.push_back({plain_text(*menu), {}});
    for (const QAction* action : menu->menu()->actions()) {
      const QString keys = action->shortcut().toString(QKeySequence::NativeText);
      if (!keys.isEmpty()) topics.back().bindings.push_back({keys, plain_text(*action)});
    }
  }
  return topics;
}

QString html_of(const std::vector<Topic>& topics) {
  QString html = "<table cellspacing='0' cellpadding='2'>";
  for (const Topic& topic : topics) {
    html += "<tr><td colspan='2' style='padding-top:10px'><b>" + topic.title + "</b></td></tr>";
    for (const Binding& binding : topic.bindings) {
      html += "<tr><td style='padding-right:14px'>" + binding.keys.toHtmlEscaped() + "</td><td>" +
              binding.effect.toHtmlEscaped() + "</td></tr>";
    }
  }
  return html + "</table>";
}

}  // namespace

void show_keys_sheet(QMainWindow& window) {
  auto* sheet = new QDialog(&window);
  sheet->setAttribute(Qt::WA_DeleteOnClose);
  sheet->setWindowTitle("Mouse and keys");
  auto* text = new QTextBrowser(sheet);
  text->setAccessibleName(sheet->windowTitle());
  text->document()->setDocumentMargin(14);
  text->setHtml("<table width='100%'><tr><td width='58%'>" + html_of(view_topics()) + "</td><td>" +
                html_of(menu_topics(*window.menuBar())) + "</td></tr></table>");
  auto* layout = new QVBoxLayout(sheet);
  layout->setContentsMargins({});
  layout->addWidget(text);
  sheet->resize(kSheetSize.boundedTo(window.size() * 0.94));
  sheet->open();
}

}  // namespace stepscope
