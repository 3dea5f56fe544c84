#include "model/analysis/findings_json.h"

#include "model/analysis/report_findings.h"

namespace stepscope {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json pid_json(const Snapshot& snapshot, StreamId stream) {
  const Process* process = snapshot.find(stream);
  return process != nullptr ? Json(process->info.pid) : Json();
}

Json ranks_json(const Finding& finding) {
  return finding.ranks.empty() && finding.rank ? Json::array({*finding.rank}) : Json(finding.ranks);
}

}  // namespace

Json findings_json(const Snapshot& snapshot, const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    const Process* process = snapshot.find(finding.process);
    const ModuleDefinition* module = process != nullptr ? process->catalog.module(finding.module) : nullptr;
    Json evidence = Json::array();
    for (const auto& [name, value, text] : finding.evidence)
      evidence.push_back({{"name", name}, {"value", number(value)}, {"text", text}});
    list.push_back({{"kind", finding.kind},
                    {"severity", severity_key(finding.severity)},
                    {"rank", or_null(finding.rank)},
                    {"ranks", ranks_json(finding)},
                    {"pid", pid_json(snapshot, finding.process)},
                    {"step", or_null(finding.step)},
                    {"model", module != nullptr ? Json(module->model) : Json()},
                    {"where", finding.where},
                    {"op", text_or_null(finding.op)},
                    {"source", text_or_null(finding.source)},
                    {"title", finding.title},
                    {"message", finding.message},
                    {"evidence", std::move(evidence)},
                    {"advice", finding.advice},
                    {"symptoms", findings_json(snapshot, finding.symptoms)}});
  }
  return list;
}

Json unchecked_json(const Snapshot& snapshot, const std::vector<Unchecked>& unchecked) {
  Json list = Json::array();
  for (const Unchecked& entry : unchecked) {
    list.push_back({{"kind", entry.kind},
                    {"rank", or_null(entry.rank)},
                    {"pid", pid_json(snapshot, entry.process)},
                    {"reason", entry.reason}});
  }
  return list;
}

}  // namespace stepscope
