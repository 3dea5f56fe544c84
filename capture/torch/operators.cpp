// The one RecordFunction callback. It copies no tensor, since that can take the GIL, and it reads inputs only
// at the start, since they dangle by the end.
#include <ATen/SequenceNumber.h>
#include <ATen/core/function_schema.h>

#include <algorithm>
#include <exception>
#include <span>
#include <sstream>
#include <string_view>
#include <utility>

#include "capture/torch/allocator.h"
#include "capture/torch/observers.h"
#include "capture/torch/shim.h"
#include "capture/torch/switched_callback.h"
#include "model/format/names.h"

namespace stepscope::shim {
namespace {

using Views = c10::SmallVector<ss_tensor_view, 12>;
using Describe = ss_tensor_view (*)(const c10::TensorImpl&);

struct OpenSpan final : at::ObserverContext {
  OpenSpan(ss_span begun, const ss_tensor* accumulated) : span(begun), leaf(accumulated) {}
  ss_span span;
  const ss_tensor* leaf;
  int exceptions_at_begin = std::uncaught_exceptions();
};

void add_value(const c10::IValue& value, std::uint16_t position, bool in_list, Describe describe,
               Views& views) {
  if (value.isTensor()) {
    ss_tensor_view& view = views.emplace_back(describe(*value.unsafeToTensorImpl()));
    view.position = position;
    view.in_list = in_list;
  } else if (value.isList() || value.isTuple()) {
    const c10::ArrayRef<c10::IValue> members =
        value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    for (const c10::IValue& member : members) {
      if (!member.isInt()) add_value(member, position, true, describe, views);
    }
  }
}

void add_tensors(std::span<const c10::IValue> values, Describe describe, Views& views) {
  std::uint16_t position = 0;
  for (const c10::IValue& value : values) add_value(value, position++, false, describe, views);
}

std::uint32_t true_arguments(std::span<const c10::IValue> values) {
  std::uint32_t bits = 0;
  for (std::size_t i = 0; i < std::min<std::size_t>(values.size(), 32); ++i) {
    if (values[i].isBool() && values[i].toBool()) bits |= 1U << i;
  }
  return bits;
}

ss_name name_of(const at::RecordFunction& function) {
  ss_name name{};
  if (ss_find_name(function.name(), function.overload_name(), &name)) return name;
  const auto schema = function.operator_schema();
  std::ostringstream text;
  if (schema) text << *schema;
  return ss_define_name(function.name(), function.overload_name(), text.str().c_str());
}

ss_operator classify(const at::RecordFunction& function) {
  ss_operator begun{
      .name = name_of(function), .sequence = function.seqNr(), .forward_thread = function.threadId()};
  if (function.scope() == at::RecordScope::USER_SCOPE) {
    begun.kind = SS_RANGE;
  } else if (function.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    begun.kind = SS_BACKWARD_NODE;
    begun.forward_thread = function.forwardThreadId();
    if (begun.sequence < 0) begun.leaf = running_node().leaf;
  } else if (begun.name.schema == 0 &&
             std::string_view(function.name()).starts_with(kBackwardWrapperPrefix)) {
    const RunningNode node = running_node();
    begun.kind = SS_BACKWARD_WRAPPER;
    begun.sequence = node.sequence;
    begun.forward_thread = node.forward_thread;
    begun.leaf = node.leaf;
  }
  return begun;
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& function) {
  if (ss_recording() == 0) return nullptr;
  ss_operator begun = classify(function);
  Views inputs;
  add_tensors(function.inputs(), begun.name.scan_outputs ? view_of : metadata_of, inputs);
  begun.inputs = inputs.data();
  begun.input_count = inputs.size();
  begun.true_arguments = true_arguments(function.inputs());
  begun.is_async = function.isAsync();
  const ss_span span = ss_operator_begin(&begun);
  if (span.recording == 0) return nullptr;
  return std::make_unique<OpenSpan>(span, begun.kind == SS_BACKWARD_NODE ? begun.leaf : nullptr);
}

void on_end(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context == nullptr) return;
  const auto& open = static_cast<const OpenSpan&>(*context);
  Views outputs;
  if (open.leaf != nullptr) {
    // An AccumulateGrad returns nothing; what it produces is its parameter's gradient.
    if (const ss_tensor* gradient = gradient_of(open.leaf)) outputs.push_back(view_of(unwrap(gradient)));
  } else if (const auto& stack = function.outputs(); !stack.empty()) {
    // A boxed call reports its whole stack.
    const std::size_t count = std::min(stack.size(), function.num_outputs());
    add_tensors(std::span(stack).last(count), open.span.scan_outputs ? view_of : metadata_of, outputs);
  }
  std::uint8_t outcome = std::uncaught_exceptions() > open.exceptions_at_begin ? SS_THREW : 0;
  if (open.span.kind == SS_OPERATOR && function.seqNr() >= 0 &&
      std::cmp_greater(at::sequence_number::peek(), function.seqNr())) {
    outcome |= SS_MADE_BACKWARD_NODE;
  }
  ss_operator_end(open.span, outputs.data(), outputs.size(), outcome);
}

}  // namespace

void observe_operators(bool on) {
  static const SwitchedCallback callback(
      at::RecordFunctionCallback(on_begin, on_end).needsInputs(true).needsOutputs(true));
  callback.set(on);
  report_every_allocation(on);
}

}  // namespace stepscope::shim

void* ss_shim_range_begin(const char* name) {
  auto callbacks = at::getStepCallbacksUnlessEmpty(at::RecordScope::USER_SCOPE);
  if (!callbacks) return nullptr;
  auto range = std::make_unique<at::RecordFunction>(std::move(*callbacks));
  range->before(std::string(name));
  return range.release();
}

void ss_shim_range_end(void* range) { delete static_cast<at::RecordFunction*>(range); }
