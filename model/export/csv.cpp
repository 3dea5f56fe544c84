#include "model/export/csv.h"

#include <algorithm>
#include <array>

#include "model/analysis/printable.h"
#include "model/analysis/span_queries.h"
#include "model/store/clocks.h"

namespace stepscope {
namespace {

constexpr std::string_view kHeader =
    "pid,rank,thread,step,kind,name,model,module,parameter,begin_ns,duration_ns,self_ns,depth,source,"
    "span_id,forward_span_id,forward_name,inputs,outputs,input_tensor_ids,output_tensor_ids,"
    "input_storage_ids,output_storage_ids,non_finite,threw,unfinished\n";

constexpr std::array kKindNames{
    "operator",        "backward_wrapper", "backward_node", "range",       "module_forward",
    "module_backward", "runtime_call",     "kernel",        "copy",        "fill",
    "device_work",     "device_wait",      "device_range",  "python_call", "other"};
static_assert(kKindNames.size() == raw(SpanKind::Other) + 1U);

class Row {
 public:
  void text(std::string_view value) { (line_ += csv_field(value)) += ','; }
  void number(std::integral auto value) { (line_ += std::to_string(value)) += ','; }

  template <typename Number>
  void number(std::optional<Number> value) {
    value ? number(*value) : text({});
  }

  // One word for each tensor, so that they line up with the specs.
  template <typename Id>
  void ids(std::span<const TensorUse> tensors, Id TensorUse::* id) {
    for (const TensorUse& use : tensors) {
      if (&use != tensors.data()) line_ += ' ';
      line_ += use.*id == Id::None ? "None" : std::to_string(raw(use.*id));
    }
    line_ += ',';
  }

  void write_to(OutputFile& file) {
    line_.back() = '\n';
    file.write(line_);
    line_.clear();
  }

 private:
  std::string line_;
};

void add_identity(Row& row, const Process& process, const Span& span) {
  const Catalog& catalog = process.catalog;
  const ModuleDefinition* module = catalog.module(span.module);
  row.number(process.info.pid);
  row.number(process.info.rank);
  row.number(raw(span.thread));
  row.number(process.history.step_at(span.begin_ns + 1));  // One that begins as a step ends is in the next.
  row.text(kKindNames.at(raw(span.kind)));
  row.text(process.span_name(span));
  row.text(module != nullptr ? module->model : "");
  row.text(catalog.module_label(span.module));
  row.text(span.parameter != ParameterId::None ? catalog.parameter_path(span.parameter) : "");
}

void add_links(Row& row, const Process& process, const Span& span) {
  const std::optional<SpanView> forward = process.find_span(span.forward);
  row.text(process.catalog.text(span.source));
  row.number(raw(span.id));
  row.number(span.forward ? std::optional(raw(span.forward.id)) : std::nullopt);
  row.text(forward ? process.span_name(forward->span) : "");
}

void add_tensors(Row& row, const Catalog& catalog, const SpanView& view) {
  row.text(tensor_list_text(catalog, view.inputs));
  row.text(tensor_list_text(catalog, view.outputs));
  row.ids(view.inputs, &TensorUse::tensor);
  row.ids(view.outputs, &TensorUse::tensor);
  row.ids(view.inputs, &TensorUse::storage);
  row.ids(view.outputs, &TensorUse::storage);
}

}  // namespace

std::string csv_field(std::string_view text) {
  std::string field = printable(text);
  // Some locales split at semicolons, even inside our quotes.
  for (std::size_t cell = 0; cell < field.size(); cell = std::min(field.find(';', cell), field.size()) + 1) {
    const std::size_t start = field.find_first_not_of(' ', cell);
    if (start != std::string::npos && std::string_view("=+-@").find(field[start]) != std::string_view::npos)
      field.insert(cell, 1, '\'');
  }
  if (field.find_first_of(",;\"") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char letter : field) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

void export_csv(const Snapshot& snapshot, OutputFile& file) {
  file.write(kHeader);
  Row row;
  for_each_in_time_order(snapshot, [&](const Process& process, const SpanView& view) {
    const Span& span = view.span;
    add_identity(row, process, span);
    row.number(to_shared(snapshot, process, span.begin_ns) - snapshot.time.begin_ns);
    row.number(span.duration_ns());
    row.number(span.self_ns);
    row.number(span.depth);
    add_links(row, process, span);
    add_tensors(row, process.catalog, view);
    for (const std::uint8_t flag : {SpanFlags::kNonFiniteOutput, SpanFlags::kThrew, SpanFlags::kUnfinished}) {
      row.number((span.flags & flag) != 0 ? 1 : 0);
    }
    row.write_to(file);
  });
  file.commit();
}

}  // namespace stepscope
