// The part of the C ABI that runs for every operator and module call.
#include <utility>

#include "capture/recorder/abi.h"
#include "capture/recorder/current.h"
#include "capture/recorder/tensor_values.h"
#include "model/format/names.h"

using namespace stepscope;

static_assert(SS_OPERATOR == raw(SpanKind::Operator) &&
              SS_BACKWARD_WRAPPER == raw(SpanKind::BackwardWrapper) &&
              SS_BACKWARD_NODE == raw(SpanKind::BackwardNode) && SS_RANGE == raw(SpanKind::Range));
static_assert(SS_THREW == SpanFlags::kThrew && SS_MADE_BACKWARD_NODE == SpanFlags::kMadeBackwardNode);

uint32_t ss_intern(const char* text) {
  return while_recording(
      [&](ThreadContext& context) { return raw(context.recorder->log.definitions.intern(text)); });
}

bool ss_find_name(const char* name, const char* overload, ss_name* found) {
  return while_recording([&](ThreadContext& context) {
    const ss_name* cached = context.writer->names.find(name, overload);
    if (cached) *found = *cached;
    return cached != nullptr;
  });
}

ss_name ss_define_name(const char* name, const char* overload, const char* schema) {
  return while_recording([&](ThreadContext& context) {
    DefinitionTable& definitions = context.recorder->log.definitions;
    const OperatorTraits traits = operator_traits(name, schema);
    const ss_name ids{raw(definitions.intern(canonical_operator_name(name))),
                      *schema == '\0' ? 0 : raw(definitions.intern(schema)),
                      traits.role != OperatorRole::Delegate};
    context.writer->names.insert(name, overload, ids);
    context.writer->scan.define(StringId{ids.name}, StringId{ids.schema}, traits);
    return ids;
  });
}

ss_span ss_operator_begin(const ss_operator* begun) {
  return while_recording([&](ThreadContext& context) {
    Recorder& recorder = *context.recorder;
    ThreadWriter& writer = *context.writer;
    if (context.began_recording && std::exchange(recorder.log.allocations.nursery.has_unreported, false))
      writer.scan.note_unseen_operators();
    SpanBeginEvent event{.sequence = begun->sequence,
                         .forward_thread = begun->forward_thread,
                         .name = StringId{begun->name.name},
                         .schema = StringId{begun->name.schema},
                         .true_arguments = begun->true_arguments,
                         .kind = SpanKind{begun->kind}};
    FunctionCall* call = writer.functions.empty() ? nullptr : &writer.functions.back();
    const bool is_called_by_script =
        writer.operator_depth == 0 || writer.scan.is_in_nested_script(SpanId{call ? call->span.id : 0});
    if (is_called_by_script && begun->kind != SS_BACKWARD_WRAPPER && begun->kind != SS_BACKWARD_NODE &&
        recorder.front_end.source_line) {
      event.source = StringId{recorder.front_end.source_line()};
    }
    if (begun->leaf) {
      const LeafOwner owner = recorder.tracker.registry.leaf_owner(begun->leaf);
      event.parameter = owner.parameter;
      event.module = owner.module;
    }
    const SpanId id = writer.begin_span(event, {begun->inputs, begun->input_count});
    if (id == SpanId::None) return ss_span{};
    if (begun->kind != SS_RANGE) ++writer.operator_depth;
    const ss_span span{context.recording,
                       raw(id),
                       writer.last_begin_ns,
                       begun->kind,
                       begun->name.scan_outputs,
                       begun->kind != SS_RANGE && !begun->is_async && recorder.log.gpu.begin_operator(id)};
    if (!call || call->span.recording != 0 || call->name != event.name || begun->kind != SS_OPERATOR)
      return span;
    call->span = span;
    return ss_span{};
  });
}

void ss_operator_end(ss_span span, const ss_tensor_view* outputs, size_t output_count, uint8_t outcome) {
  while_recording([&](ThreadContext& context) {
    if (span.recording != context.recording) return;
    if (span.correlated) context.recorder->log.gpu.end_operator();
    ThreadWriter& writer = *context.writer;
    writer.end_span(SpanId{span.id}, {outputs, output_count},
                    span.scan_outputs ? std::optional(span.begin_ns) : std::nullopt, outcome);
    if (span.kind != SS_RANGE && writer.operator_depth > 0) --writer.operator_depth;
  });
}

void ss_function_begin(const char* name) {
  while_recording([&](ThreadContext& context) {
    EventLog& log = context.recorder->log;
    context.writer->functions.push_back({log.detailed ? log.definitions.intern(name) : StringId::None});
  });
}

void ss_function_end(const ss_tensor* const* outputs, size_t output_count, bool threw) {
  while_recording([&](ThreadContext& context) {
    auto& functions = context.writer->functions;
    if (functions.empty()) return;
    const ss_span span = functions.back().span;
    functions.pop_back();
    if (span.recording == 0) return;
    const ss_torch& torch = context.recorder->torch;
    std::vector<ss_tensor_view> views;
    uint8_t outcome = threw ? SS_THREW : 0;
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] == nullptr) continue;
      views.emplace_back(describe(torch, outputs[i])).position = i;
      if (torch.requires_grad(outputs[i])) outcome |= SS_MADE_BACKWARD_NODE;
    }
    ss_operator_end(span, views.data(), views.size(), outcome);
  });
}

ss_span ss_module_begin(uint32_t module) {
  return while_recording([&](ThreadContext& context) {
    if (!context.recorder->log.detailed) return ss_span{};
    const SpanId id =
        context.writer->begin_span({.module = ModuleId{module}, .kind = SpanKind::ModuleForward}, {});
    return id == SpanId::None ? ss_span{}
                              : ss_span{context.recording, raw(id), context.writer->last_begin_ns};
  });
}

void ss_module_end(ss_span span, bool threw) {
  if (span.recording == 0) return;
  while_recording([&](ThreadContext& context) {
    if (span.recording == context.recording)
      context.writer->end_span(SpanId{span.id}, {}, std::nullopt, threw ? SS_THREW : 0);
  });
}
