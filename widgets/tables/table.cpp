#include "widgets/tables/table.h"

namespace stepscope {

ViewState ViewState::of(const Session& session) {
  return {session.snapshot(), session.process(), session.selection(), session.current_step(), session.live()};
}

const Step* ViewState::selected_step() const {
  if (!process || !selection.step) return nullptr;
  const auto index = static_cast<std::size_t>(*selection.step);
  return index < process->history.steps.size() ? &process->history.steps[index] : nullptr;
}

void select_subject(Session& session, const Selection& subject) {
  if (subject.values) {
    session.show_values(*subject.values, subject.step);
  } else if (subject.tensor != TensorId::None && subject.step) {
    session.select_tensor_in(*subject.step, subject.tensor, subject.span, subject.parameter, subject.version);
    if (subject.span) session.reveal_selection();
  } else if (subject.span) {
    session.select_span(subject.process, subject.span);
    session.reveal_selection();
  } else if (subject.tensor != TensorId::None) {
    session.select_tensor(subject.tensor, subject.parameter);
  } else if (subject.parameter != ParameterId::None) {
    session.select_parameter(subject.parameter, subject.step);
  } else if (subject.optimizer != OptimizerId::None) {
    session.select_optimizer(subject.optimizer, subject.group);
  } else if (subject.module != ModuleId::None) {
    session.select_module(subject.module);
  } else if (subject.step && subject.range) {
    session.select_step_of(subject.process, *subject.step, subject.range);
    session.reveal_selection();
  } else if (subject.step) {
    session.select_step(*subject.step);
    session.reveal_selection();
  } else {
    session.clear_selection();
  }
}

}  // namespace stepscope
