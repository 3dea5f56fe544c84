// Follows the calls of a step in order. Each reads the versions that it finds, and only then do its writes
// take effect, which keeps the graph free of cycles.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "model/analysis/lineage/calls.h"
#include "model/analysis/lineage/graph.h"
#include "model/analysis/lineage/roles.h"
#include "model/analysis/lineage/schema.h"
#include "model/analysis/lineage/versions.h"
#include "model/format/names.h"

namespace stepscope {
namespace {

std::optional<Phase> phase_at(const History& history, std::int64_t time_ns) {
  const auto found = std::ranges::upper_bound(history.phases, time_ns, {},
                                              [](const PhaseInterval& each) { return each.time.end_ns; });
  if (found == history.phases.end() || found->time.begin_ns > time_ns) return std::nullopt;
  return found->phase;
}

// Numbers the members of each list from 1, for operators that keep them apart.
class MemberCounter {
 public:
  explicit MemberCounter(const OperatorSchema& schema) : counts_(schema.works_by_member) {}

  std::uint32_t next(const TensorUse& use) {
    if (!counts_ || (use.flags & TensorUse::kInList) == 0) return 0;
    if (std::exchange(position_, use.position) != use.position) member_ = 0;
    return ++member_;
  }

 private:
  bool counts_;
  std::uint16_t position_ = 0;
  std::uint32_t member_ = 0;
};

// Tensors without a storage have no ID, so all of one spec are taken together.
struct Storageless {
  TrackedTensor latest;
  std::map<ParameterId, NodeIndex> gradients;
};

class Builder {
 public:
  Builder(const Process& process, std::int64_t step, const std::stop_token& stop)
      : process_(process),
        step_(step),
        time_(process.history.steps[step].time),
        calls_(process, time_, stop),
        roles_(process.history, time_),
        versions_(process.catalog, draft_) {}

  LineageGraphPtr build(const std::stop_token& stop, TensorId wanted);

 private:
  struct PendingWrite {
    TrackedTensor* tensor;
    std::uint32_t member;
    bool shown;  // Gets its new version even if nothing reads it.
  };
  struct WrittenResult {
    std::int64_t end_ns;
    const TensorUse* use;
  };
  struct AddedCall {
    NodeIndex node;
    std::size_t first_edge;
  };

  const OperatorSchema& schema_of(const Span& span);
  bool is_declaration(const SpanView& view) const { return &view == call_->shown && has_schema_; }
  NodeIndex allocator_of(AllocationId allocation);
  TrackedTensor& track(const TensorUse& use, bool is_fresh = false);

  void add_call(const Call& call);
  void add_inputs(const SpanView& view, const OperatorSchema& schema);
  void add_outputs(const SpanView& view, const OperatorSchema& schema);
  Origin view_origin(const SpanView& view, const OperatorSchema& schema, const TensorUse& output);
  void read(TrackedTensor& tensor, std::uint32_t member);
  void read_node(NodeIndex node);
  void read_storageless(const SpanView& view, const TensorUse& use);
  TrackedTensor& make_storageless(const TensorUse& use);
  void read_as_forward_did(const SpanRef& forward);
  void apply_writes();
  void apply_scans();
  void add_gradient(const TensorUse& use, ParameterId parameter);

  const Process& process_;
  std::int64_t step_;
  TimeRange time_;
  CallList calls_;
  Roles roles_;
  GraphDraft draft_;
  Versions versions_;
  std::unordered_map<StringId, OperatorSchema> schemas_;
  std::unordered_map<SpecId, Storageless> storageless_;
  std::optional<std::vector<AllocationEvent>> allocated_;  // By ID; read on first use.
  std::vector<AddedCall> added_;

  // Of the call being added.
  const Call* call_ = nullptr;
  NodeIndex operator_ = kNoNode;
  bool has_schema_ = false;
  std::vector<PendingWrite> pending_;
  std::vector<WrittenResult> written_results_;
};

const OperatorSchema& Builder::schema_of(const Span& span) {
  const auto [entry, is_new] = schemas_.try_emplace(span.schema);
  if (is_new) entry->second = parse_schema(process_.catalog.text(span.schema));
  return entry->second;
}

// Compiled kernels and C++ code make tensors that no operator returns, but the allocator sees them.
NodeIndex Builder::allocator_of(AllocationId allocation) {
  if (allocation == AllocationId::None) return kNoNode;
  if (!allocated_) {
    allocated_ = process_.allocations.events_in(time_);
    std::erase_if(*allocated_, [](const auto& event) { return event.kind != AllocationKind::Allocated; });
    if (!std::ranges::is_sorted(*allocated_, {}, &AllocationEvent::id)) {
      std::ranges::sort(*allocated_, {}, &AllocationEvent::id);
    }
  }
  const auto event = std::ranges::lower_bound(*allocated_, allocation, {}, &AllocationEvent::id);
  if (event == allocated_->end() || event->id != allocation) return kNoNode;
  const auto call = calls_.call_with(event->span);
  return call && *call < added_.size() ? added_[*call].node : kNoNode;
}

// For a tensor that no operator is known to have returned.
TrackedTensor& Builder::track(const TensorUse& use, bool is_fresh) {
  const auto [storage, is_new_storage] = versions_.storage(use.storage);
  if (is_new_storage) storage.maker = is_fresh ? operator_ : allocator_of(use.allocation);
  TrackedTensor* base = storage.base;
  const auto [tensor, is_new] = versions_.tensor(use, storage);
  if (!is_new || storage.maker == kNoNode) return tensor;
  if (base != nullptr && base->node != kNoNode &&
      covers(versions_.region_of(*base->use), versions_.region_of(use))) {
    Versions::set_origin(tensor, {versions_.current(*base), EdgeKind::View});
  } else {
    tensor.origin = {storage.maker, EdgeKind::Produce};
  }
  return tensor;
}

void Builder::read(TrackedTensor& tensor, std::uint32_t member) {
  const NodeIndex node = versions_.current(tensor);
  if (tensor.read_edge < draft_.edges.size()) {
    LineageEdge& last = draft_.edges[tensor.read_edge];
    if (last.from == node && last.to == operator_) {
      if (last.member != member) last.member = 0;
      return;
    }
  }
  tensor.read_edge = draft_.edges.size();
  draft_.edges.push_back({node, operator_, EdgeKind::Read, member});
}

void Builder::read_node(NodeIndex node) {
  const LineageEdge edge{node, operator_, EdgeKind::Read};
  const auto own = std::span(draft_.edges).subspan(added_.back().first_edge);
  const auto is_same = [&](const LineageEdge& each) { return each.from == edge.from && each.to == edge.to; };
  if (std::ranges::none_of(own, is_same)) draft_.edges.push_back(edge);
}

// It is the last one made, or else a gradient: that of a parameter beside it, or failing that any.
void Builder::read_storageless(const SpanView& view, const TensorUse& use) {
  Storageless& known = storageless_[use.spec];
  if (known.latest.local_to == operator_) return;
  if (known.latest.use == nullptr && known.gradients.empty()) known.latest.use = &use;
  if (known.latest.use != nullptr) read_node(versions_.current(known.latest));
  if (draft_.nodes[operator_].phase != Phase::Backward) {
    const auto beside = std::ranges::find_if(view.inputs, [&](const TensorUse& input) {
      return known.gradients.contains(roles_.parameter_with_value(input.tensor));
    });
    const bool is_clear = beside != view.inputs.end() && (beside->flags & TensorUse::kInList) == 0;
    for (const auto& [parameter, node] : known.gradients) {
      if (!is_clear || parameter == roles_.parameter_with_value(beside->tensor)) read_node(node);
    }
  }
  known.latest.local_to = operator_;
}

TrackedTensor& Builder::make_storageless(const TensorUse& use) {
  TrackedTensor& latest = storageless_[use.spec].latest;
  if (latest.origin.from != operator_) {
    latest = {.use = &use, .origin = {operator_, EdgeKind::Produce}, .local_to = operator_};
  }
  return latest;
}

void Builder::add_inputs(const SpanView& view, const OperatorSchema& schema) {
  const bool declared = is_declaration(view);
  MemberCounter members(schema);
  for (const TensorUse& use : view.inputs) {
    const std::uint32_t member = members.next(use) * static_cast<std::uint32_t>(declared);
    const Access access = schema.access(view, use);
    if (use.spec == SpecId::None) continue;
    if (use.storage == StorageId::None) {
      if (reads(access)) read_storageless(view, use);
      continue;
    }
    TrackedTensor& tensor = track(use, schema.adopts_argument && !declared);
    TrackedStorage& storage = *tensor.storage;
    if (storage.maker == operator_) continue;
    // What an operator declares stands for whatever it does inside with the same storage.
    const bool is_outside = declared || (tensor.local_to != operator_ && storage.argument_of != operator_);
    if (reads(access) && is_outside) read(tensor, member);
    if (writes(access) && (declared || storage.written_by != operator_)) {
      pending_.push_back({&tensor, member, is_outside || tensor.node != kNoNode});
    }
    if (reads(access) || writes(access)) tensor.local_to = operator_;
    if (declared) storage.argument_of = operator_;
    if (declared && writes(access)) storage.written_by = operator_;
  }
}

Origin Builder::view_origin(const SpanView& view, const OperatorSchema& schema, const TensorUse& output) {
  const auto input = std::ranges::find_if(view.inputs, [&](const TensorUse& use) {
    return use.storage == output.storage && schema.access(view, use) != Access::Ignore;
  });
  if (input == view.inputs.end()) return {};
  TrackedTensor& viewed = track(*input);
  if (schema.may_leave_base && is_declaration(view) &&
      !covers(versions_.region_of(*input), versions_.region_of(output))) {
    read(*viewed.storage->base, 0);
  }
  if (!has_schema_ || &view == call_->shown) return {operator_, EdgeKind::View};
  // An operator's own view of an argument, such as one saved for backward, owes nothing to its other
  // arguments.
  return viewed.node == kNoNode ? viewed.origin : Origin{versions_.current(viewed), EdgeKind::View};
}

void Builder::add_outputs(const SpanView& view, const OperatorSchema& schema) {
  const bool shown = &view == call_->shown;
  MemberCounter members(schema);
  for (const TensorUse& use : view.outputs) {
    const std::uint32_t member = members.next(use) * static_cast<std::uint32_t>(shown);
    if (use.spec == SpecId::None) continue;
    if (schema.writes_result(use)) written_results_.push_back({view.span.end_ns, &use});
    TrackedTensor* tensor = nullptr;
    if (use.storage == StorageId::None) {
      tensor = &make_storageless(use);
    } else if (const auto [storage, is_new] = versions_.storage(use.storage);
               is_new || storage.maker == operator_) {
      storage.maker = operator_;
      tensor = &versions_.tensor(use, storage).first;
      Versions::set_origin(*tensor, {operator_, EdgeKind::Produce, member});
    } else if (schema.writes_result(use)) {
      // It differs from the argument when `out=` was resized.
      tensor = &track(use);
      if (shown && tensor->local_to != operator_) pending_.push_back({tensor, member, true});
    } else if (const Origin origin = view_origin(view, schema, use); origin.from != kNoNode) {
      tensor = &versions_.tensor(use, storage).first;
      Versions::set_origin(*tensor, origin);
    } else {
      tensor = &track(use);
      if (!shown) continue;  // From memory that no argument had, so whoever reads it reads from outside.
    }
    tensor->local_to = operator_;
    if (shown) versions_.current(*tensor);
  }
}

// A compiled backward reads what its forward saved without any operator, so the forward's inputs stand in.
void Builder::read_as_forward_did(const SpanRef& forward) {
  const auto call = calls_.call_with(forward.id);
  if (!call || *call + 1 >= added_.size()) return;
  for (std::size_t i = added_[*call].first_edge; i < added_[*call + 1].first_edge; ++i) {
    if (draft_.edges[i].to == added_[*call].node) read_node(draft_.edges[i].from);
  }
}

void Builder::apply_writes() {
  for (const PendingWrite& write : pending_) versions_.record_write(*write.tensor, operator_, write.member);
  for (const PendingWrite& write : pending_) {
    if (write.shown) versions_.current(*write.tensor);
  }
  pending_.clear();
}

// A version holds what the last operator of the call to write it has left there.
void Builder::apply_scans() {
  std::ranges::sort(written_results_, {}, &WrittenResult::end_ns);
  for (const WrittenResult& result : written_results_) {
    const TrackedTensor* tensor = versions_.find(result.use->tensor);
    if (tensor == nullptr || tensor->node == kNoNode) continue;
    const LineageNode& node = draft_.nodes[tensor->node];
    if (node.version > 0 && node.span == draft_.nodes[operator_].span)
      versions_.set_scan(*tensor, *result.use);
  }
  written_results_.clear();
}

void Builder::add_gradient(const TensorUse& use, ParameterId parameter) {
  if (use.storage == StorageId::None) {
    const NodeIndex node = versions_.current(make_storageless(use));
    if (parameter == ParameterId::None) return;
    Storageless& known = storageless_[use.spec];
    const auto [earlier, is_first] = known.gradients.try_emplace(parameter, node);
    if (!is_first) {
      draft_.nodes[node].version = draft_.nodes[earlier->second].version + 1;
      read_node(std::exchange(earlier->second, node));
    }
    draft_.nodes[node].parameter = parameter;
    draft_.nodes[node].role = BindingRole::Gradient;
    known.latest = {};
    return;
  }
  TrackedTensor& tensor = track(use);
  const bool made_here = draft_.nodes[versions_.current(tensor)].span == draft_.nodes[operator_].span;
  // Taking a tensor over as .grad writes nothing, but without a version the node would be passed by.
  if (!made_here && tensor.local_to == operator_) {
    const TensorUse taken = draft_.nodes[tensor.node].use;
    versions_.add_version(tensor, operator_, 0);
    versions_.set_scan(tensor, taken);
  }
  roles_.add_gradient(use.tensor, parameter);
}

void Builder::add_call(const Call& call) {
  const Span& span = call.shown->span;
  call_ = &call;
  operator_ = draft_.nodes.size();
  has_schema_ = span.schema != StringId::None;
  added_.push_back({operator_, draft_.edges.size()});
  draft_.nodes.push_back({.kind = NodeKind::Operator,
                          .span = span.ref(),
                          .name = span.name,
                          .phase = phase_at(process_.history, span.begin_ns),
                          .module = span.module,
                          .parameter = span.parameter});

  const std::string_view name = span.kind == SpanKind::BackwardNode ? process_.catalog.text(span.name) : "";
  const bool accumulates = name == kAccumulateGradName;
  for (const SpanView* view : call.spans) {
    if (view->span.kind == SpanKind::Range) continue;
    const OperatorSchema& schema = schema_of(view->span);
    add_inputs(*view, schema);
    if (!accumulates || view != call.shown) add_outputs(*view, schema);
  }
  if (name == "CompiledFunctionBackward") read_as_forward_did(span.forward);
  apply_writes();
  apply_scans();
  if (accumulates && !call.shown->outputs.empty()) add_gradient(call.shown->outputs.front(), span.parameter);
}

LineageGraphPtr Builder::build(const std::stop_token& stop, TensorId wanted) {
  draft_.nodes.reserve(3 * calls_.calls().size());
  draft_.edges.reserve(4 * calls_.calls().size());
  for (const Call& call : calls_.calls()) {
    if (stop.stop_requested()) return nullptr;
    add_call(call);
  }
  if (!added_.empty()) {
    for (const TensorUse& use : roles_.bound_tensors()) versions_.current(track(use));
  }
  versions_.update_bases();
  if (TrackedTensor* tensor = versions_.find(wanted)) versions_.current(*tensor);
  for (LineageNode& node : draft_.nodes) {
    if (node.is_tensor()) roles_.apply(process_.catalog, node);
  }
  if (stop.stop_requested()) return nullptr;
  return std::make_shared<const LineageGraph>(process_, step_, std::move(draft_.nodes), draft_.edges);
}

}  // namespace

LineageGraphPtr build_lineage(const Process& process, std::int64_t step, const std::stop_token& stop,
                              TensorId wanted) {
  if (step < 0 || step >= std::ssize(process.history.steps) || process.history.steps[step].compacted)
    return nullptr;
  return Builder(process, step, stop).build(stop, wanted);
}

}  // namespace stepscope
