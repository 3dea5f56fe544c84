// What the inspector shows: titled sections of labelled facts. All text is plain.
#pragma once

#include <QString>

#include <map>
#include <optional>
#include <stop_token>
#include <vector>

#include "widgets/tables/table.h"

namespace stepscope {

inline constexpr std::size_t kListLimit = 40;  // A foreach operator takes every parameter of a model.

struct Fact {
  QString label;  // Empty for a further line of the fact above.
  QString text;
  Tone tone = Tone::Value;
  std::optional<Selection> link;
};

struct Section {
  QString kind;  // "Operator", "Parameter"
  QString title;
  std::vector<Fact> facts;

  // These leave out a fact whose text is empty.
  void add(const QString& label, const QString& text, Tone tone = Tone::Value);
  void add(const QString& label, const Cell& cell) { add(label, cell.text, cell.tone); }
  void link(const QString& label, const QString& text, const Selection& subject);
};

using Sheet = std::vector<Section>;

// From the most specific part of the selection to the least; with no selection, the run.
Sheet describe(const ViewState& state, const std::stop_token& stop);

// Parts of `describe`, for a state whose process is not null.
void describe_span(const ViewState& state, const std::stop_token& stop, Sheet& sheet);
void describe_tensor(const ViewState& state, const std::stop_token& stop, Sheet& sheet);
void describe_collective(const ViewState& state, Sheet& sheet);
void describe_parameter(const ViewState& state, Sheet& sheet);
void describe_module(const ViewState& state, const std::stop_token& stop, Sheet& sheet);
void describe_open_work(const ViewState& state, Sheet& sheet);
void describe_optimizer(const ViewState& state, Sheet& sheet);

QString tensor_text(const Catalog& catalog, TensorId tensor, SpecId spec);  // "#412 f32[64, 32]"
QString moment_text(const ViewState& state, std::int64_t time_ns);  // From the start, to the microsecond.
// The tensors that are a parameter, its gradient or its optimizer state at that time. Bindings are read
// within a step, so its end is the time to ask about.
std::map<TensorId, Binding> bound_tensors(const History& history, std::int64_t time_ns);
QString role_text(const Catalog& catalog, const Binding& binding);  // "grad of fc.weight"
// What launched a span on a device, or else the work that the span launched.
void add_launch_facts(const Process& process, const SpanView& view, const std::stop_token& stop,
                      Section& section);
void add_layout(const Catalog& catalog, SpecId id, Section& section);

}  // namespace stepscope
