// Tells the enum values of this version from those of a later one, whose records are skipped.
// The switches have no default, so that the compiler points here when a value is added.
#pragma once

#include "model/format/definitions.h"
#include "model/format/detail.h"
#include "model/format/summary.h"

namespace stepscope {

constexpr bool is_known(DetailMode value) {
  switch (value) {
    case DetailMode::Auto:
    case DetailMode::All:
      return true;
  }
  return false;
}

constexpr bool is_known(ProcessRole value) {
  switch (value) {
    case ProcessRole::Trainer:
    case ProcessRole::LoaderWorker:
      return true;
  }
  return false;
}

constexpr bool is_known(MarkKind value) {
  switch (value) {
    case MarkKind::DataBegin:
    case MarkKind::DataEnd:
    case MarkKind::ForwardBegin:
    case MarkKind::ForwardEnd:
    case MarkKind::BackwardBegin:
    case MarkKind::BackwardEnd:
    case MarkKind::OptimizerBegin:
    case MarkKind::OptimizerEnd:
    case MarkKind::OptimizerSkipped:
    case MarkKind::OptimizerCreated:
    case MarkKind::OptimizerDestroyed:
    case MarkKind::WeightsWritten:
    case MarkKind::GradientsCleared:
    case MarkKind::UserStep:
    case MarkKind::DetailOn:
    case MarkKind::DetailOff:
    case MarkKind::Stopped:
    case MarkKind::StepsBegin:
    case MarkKind::Paused:
    case MarkKind::StillPaused:
    case MarkKind::Resumed:
    case MarkKind::DetailLevel:
      return true;
  }
  return false;
}

constexpr bool is_known(GradientState value) {
  switch (value) {
    case GradientState::Measured:
    case GradientState::None:
    case GradientState::Frozen:
    case GradientState::Unreadable:
      return true;
  }
  return false;
}

constexpr bool is_known(ReadPoint value) {
  switch (value) {
    case ReadPoint::OptimizerEntry:
    case ReadPoint::BackwardEnd:
    case ReadPoint::SkippedStep:
    case ReadPoint::BeforeClipping:
      return true;
  }
  return false;
}

constexpr bool is_known(ScalarKind value) {
  switch (value) {
    case ScalarKind::Loss:
    case ScalarKind::Logged:
    case ScalarKind::LiveBytes:
    case ScalarKind::PeakBytes:
    case ScalarKind::GradientPassNs:
    case ScalarKind::LossAfresh:
    case ScalarKind::NormBeforeClipping:
    case ScalarKind::CollectiveNs:
    case ScalarKind::CostStepsNs:
    case ScalarKind::CostOwnNs:
    case ScalarKind::CostDetailNs:
    case ScalarKind::CostAskedNs:
    case ScalarKind::SamplingPeriod:
      return true;
  }
  return false;
}

constexpr bool is_known(BindingRole value) {
  switch (value) {
    case BindingRole::Value:
    case BindingRole::Gradient:
    case BindingRole::OptimizerState:
      return true;
  }
  return false;
}

constexpr bool is_known(CollectiveKind value) {
  switch (value) {
    case CollectiveKind::Other:
    case CollectiveKind::Barrier:
    case CollectiveKind::AllReduce:
    case CollectiveKind::AllGather:
    case CollectiveKind::ReduceScatter:
    case CollectiveKind::AllToAll:
    case CollectiveKind::Broadcast:
    case CollectiveKind::Reduce:
    case CollectiveKind::Gather:
    case CollectiveKind::Scatter:
    case CollectiveKind::Send:
    case CollectiveKind::Receive:
      return true;
  }
  return false;
}

constexpr bool is_known(CollectiveState value) {
  switch (value) {
    case CollectiveState::Open:
    case CollectiveState::Completed:
    case CollectiveState::Failed:
    case CollectiveState::Issued:
      return true;
  }
  return false;
}

constexpr bool is_known(SpanKind value) {
  switch (value) {
    case SpanKind::Operator:
    case SpanKind::BackwardWrapper:
    case SpanKind::BackwardNode:
    case SpanKind::Range:
    case SpanKind::ModuleForward:
    case SpanKind::ModuleBackward:
    case SpanKind::RuntimeCall:
    case SpanKind::Kernel:
    case SpanKind::Copy:
    case SpanKind::Fill:
    case SpanKind::DeviceWork:
    case SpanKind::DeviceWait:
    case SpanKind::DeviceRange:
    case SpanKind::PythonCall:
    case SpanKind::Other:
      return true;
  }
  return false;
}

constexpr bool is_known(AllocationKind value) {
  switch (value) {
    case AllocationKind::Allocated:
    case AllocationKind::Freed:
    case AllocationKind::LiveAtDetailStart:
    case AllocationKind::DeviceAllocated:
    case AllocationKind::DeviceFreed:
    case AllocationKind::DeviceLiveAtDetailStart:
      return true;
  }
  return false;
}

}  // namespace stepscope
