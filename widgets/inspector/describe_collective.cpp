// The section on a collective: its size, its peers, and who waited for whom.
#include <algorithm>

#include "model/analysis/ranks/call_text.h"
#include "model/analysis/ranks/matching.h"
#include "widgets/inspector/sheet.h"
#include "widgets/ranks/call_subject.h"
#include "widgets/shared/text.h"
#include "widgets/tables/cells.h"

namespace stepscope {
namespace {

constexpr std::size_t kListedPeers = 8;

// That of the selected operator or kernel, or the one whose time is selected.
const Collective* selected_call(const Process& process, const Selection& selection) {
  if (const auto view = process.find_span(selection.span)) return call_of(process, *view);
  if (!selection.range) return nullptr;
  for (const Collective* call : calls_in(process, step_of_call(process, selection.range->begin_ns))) {
    if (call->begin_ns == selection.range->begin_ns) return call;
  }
  return nullptr;
}

void add_call(const Process& process, const Collective& call, Section& section) {
  const bool is_troubled = call.state == CollectiveState::Open || call.state == CollectiveState::Failed;
  section.add("Size", display_text(size_text(call)));
  section.add("State", display_text(outcome_text(call)), is_troubled ? Tone::Strong : Tone::Value);
  section.add("Group", display_text(group_text(process, call.group)));
  const GroupDefinition* group = process.distributed->group(call.group);
  if (!group) return;
  std::vector<std::int32_t> members = group->ranks;
  std::ranges::sort(members);
  if (!members.empty()) section.add("Members", display_text(ranks_text(members)));
  if (call.peer < 0 || call.peer >= std::ssize(group->ranks)) return;
  const char* role = call.kind == CollectiveKind::Send      ? "To"
                     : call.kind == CollectiveKind::Receive ? "From"
                                                            : "Root";
  section.add(role, QString("rank %1").arg(group->ranks[call.peer]));
}

void add_peers(const JobIndex& job, const MatchedCollective& matched, const Arrival& own, Section& section) {
  if (own.waiting_ns) {
    section.add("Waited", duration_cell(*own.waiting_ns));
    section.add("Transfer", duration_cell(own.time->duration_ns() - *own.waiting_ns));
  } else {
    section.add("Waited", "not known: " + display_text(matched.why_unknown), Tone::Absent);
  }
  std::vector<const Arrival*> peers;
  for (const Arrival& arrival : matched.arrivals) {
    if (&arrival != &own) peers.push_back(&arrival);
  }
  std::ranges::stable_sort(peers, {}, &Arrival::waiting_ns);
  for (std::size_t i = 0; i < std::min(peers.size(), kListedPeers); ++i) {
    const Process& peer = job[peers[i]->place];
    QString text = display_text(peer.label());
    if (matched.last && peers[i] == &matched.arrivals[*matched.last]) {
      text += ", came last";
    } else if (peers[i]->waiting_ns) {
      text += ", waited " + duration_cell(*peers[i]->waiting_ns).text;
    }
    section.link(i == 0 ? "Peers" : "", text, subject_of_call(peer, *peers[i]->call));
  }
  if (peers.size() > kListedPeers)
    section.add({}, QString("and %1 more").arg(peers.size() - kListedPeers), Tone::Derived);
}

}  // namespace

void describe_collective(const ViewState& state, Sheet& sheet) {
  const Process& process = *state.process;
  const Collective* call = process.distributed ? selected_call(process, state.selection) : nullptr;
  if (!call) return;
  Section& section = sheet.emplace_back(
      Section{"Collective", QString("%1 %2").arg(name_of(call->kind)).arg(call->sequence)});
  add_call(process, *call, section);
  const auto job = JobIndex::holding(*state.snapshot, process);
  if (!job) return;
  for (const MatchedCollective& matched : match_collectives(*job, step_of_call(process, call->begin_ns))) {
    const auto own = std::ranges::find(matched.arrivals, call, &Arrival::call);
    if (own != matched.arrivals.end()) add_peers(*job, matched, *own, section);
  }
}

}  // namespace stepscope
