#include "widgets/findings/finding_rows.h"

#include <QStringList>

#include <algorithm>

#include "model/analysis/ranks/job_index.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr qsizetype kMostListed = 6;

QString list_of(QStringList names) {
  names.removeDuplicates();
  if (names.size() <= kMostListed) return names.join(", ");
  return names.mid(0, kMostListed - 1).join(", ") +
         QString(" and %1 more").arg(names.size() - kMostListed + 1);
}

QString sentence(std::string_view clause) {
  QString text = display_text(clause);
  if (!text.isEmpty()) text[0] = text[0].toUpper();
  return text.endsWith('.') ? text : text + '.';
}

class RowBuilder {
 public:
  RowBuilder(const Snapshot& snapshot, const std::map<QString, bool>& opened)
      : snapshot_(snapshot), opened_(opened) {}

  void add_findings(const std::vector<Finding>& findings, const QString& parent_key, int depth) {
    std::map<QString, int> seen;
    for (const Finding& finding : findings) {
      QString key = parent_key + QString("/%1 ").arg(raw(finding.process)) + display_text(finding.kind);
      key += QString(" %1").arg(seen[key]++);
      const bool leads = depth == 0 && &finding == &findings.front() && finding.severity != Severity::Info;
      add_finding(finding, key, depth, is_open(key, leads));
      if (finding.symptoms.empty()) continue;
      if (add_fold(key + " symptoms", count_of(finding.symptoms.size(), "symptom"), depth + 1, false)) {
        add_findings(finding.symptoms, key, depth + 1);
      }
    }
  }

  void add_unchecked(const std::vector<Unchecked>& unchecked, bool open_at_first) {
    struct Group {
      std::string reason;
      QStringList kinds;
      QStringList processes;
    };
    std::vector<Group> groups;
    QStringList all_kinds;
    for (const Unchecked& entry : unchecked) {
      auto group = std::ranges::find(groups, entry.reason, &Group::reason);
      if (group == groups.end()) group = groups.insert(group, {entry.reason});
      group->kinds << display_text(entry.kind);
      group->processes << process_label(entry.process);
      all_kinds << display_text(entry.kind);
    }
    all_kinds.removeDuplicates();
    if (groups.empty()) return;
    if (!add_fold("unchecked", "Not checked in full: " + count_of(all_kinds.size(), "kind"), 0,
                  open_at_first))
      return;
    for (Group& group : groups) {
      group.kinds.removeDuplicates();
      group.processes.removeDuplicates();
      const bool everywhere = group.processes.size() == std::ssize(snapshot_.processes);
      rows.push_back(
          {.key = "unchecked " + display_text(group.reason),
           .title = group.kinds.join(", ") + (everywhere ? "" : " (" + list_of(group.processes) + ')'),
           .message = sentence(group.reason)});
    }
  }

  std::vector<FindingRow> rows;

 private:
  bool is_open(const QString& key, bool at_first) const {
    const auto found = opened_.find(key);
    return found == opened_.end() ? at_first : found->second;
  }

  QString process_label(StreamId stream) const {
    const Process* process = snapshot_.find(stream);
    return process && snapshot_.processes.size() > 1 ? display_text(process->label()) : QString();
  }

  bool add_fold(const QString& key, const QString& title, int depth, bool open_at_first) {
    rows.push_back({.kind = FindingRow::Kind::Fold,
                    .key = key,
                    .depth = depth,
                    .open = is_open(key, open_at_first),
                    .title = title});
    return rows.back().open;
  }

  void add_finding(const Finding& finding, const QString& key, int depth, bool open) {
    QStringList when{
        finding.ranks.empty() ? process_label(finding.process) : display_text(ranks_text(finding.ranks)),
        finding.step ? QString("step %1").arg(*finding.step) : ""};
    when.removeAll(QString());
    QStringList paths;
    for (const std::string& path : finding.where)
      paths << (path.empty() ? "the whole model" : display_text(path));
    FindingRow row{FindingRow::Kind::Finding,
                   key,
                   depth,
                   open,
                   &finding,
                   display_text(finding.title.empty() ? finding.kind : finding.title),
                   when.join(", ")};
    for (const FindingFact& fact : {FindingFact{"Where", list_of(paths)},
                                    {"Operator", display_text(finding.op)},
                                    {"Source", display_text(finding.source)}}) {
      if (!fact.value.isEmpty()) row.place.push_back(fact);
    }
    if (open) {
      row.message = display_text(finding.message);
      row.advice = display_text(finding.advice);
      for (const Evidence& each : finding.evidence)
        row.evidence.push_back({display_text(each.name), display_text(each.text)});
    } else {
      QStringList place;
      for (const FindingFact& fact : std::exchange(row.place, {})) place << fact.value;
      row.message = place.join(" · ");
    }
    rows.push_back(std::move(row));
  }

  const Snapshot& snapshot_;
  const std::map<QString, bool>& opened_;
};

}  // namespace

QString FindingRow::plain_text() const {
  QStringList lines{when.isEmpty() ? title : title + " (" + when + ')', message};
  for (const auto* facts : {&place, &evidence}) {
    for (const FindingFact& fact : *facts) lines << fact.label + ": " + fact.value;
  }
  if (!advice.isEmpty()) lines << "Try: " + advice;
  lines.removeAll(QString());
  return lines.join('\n');
}

std::vector<FindingRow> finding_rows(const Diagnosis& diagnosis, const Snapshot& snapshot, bool live,
                                     const std::map<QString, bool>& opened) {
  RowBuilder builder(snapshot, opened);
  const auto is_fault = [](const Finding& finding) { return finding.severity != Severity::Info; };
  if (std::ranges::none_of(diagnosis.findings, is_fault)) {
    builder.rows.push_back(
        {.key = "verdict",
         .title = live ? "No fault found so far" : "No fault found",
         .message = diagnosis.unchecked.empty() ? "" : "Some checks could not be made; see below."});
  }
  builder.add_findings(diagnosis.findings, {}, 0);
  builder.add_unchecked(diagnosis.unchecked, diagnosis.findings.empty());
  return std::move(builder.rows);
}

}  // namespace stepscope
