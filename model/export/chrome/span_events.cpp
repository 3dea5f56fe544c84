#include <cctype>
#include <unordered_map>

#include "model/analysis/span_queries.h"
#include "model/export/chrome/events.h"
#include "model/export/chrome/json_text.h"
#include "model/export/chrome/sequence_numbers.h"
#include "model/export/chrome/tensor_arguments.h"
#include "model/store/open_work.h"

namespace stepscope::chrome {
namespace {

constexpr std::string_view kStepPrefix = "ProfilerStep#";

// A trace of another vendor keeps that vendor's categories.
struct DeviceCategories {
  std::string runtime = R"("cuda_runtime")";
  std::string work = R"("device_work")";
  std::string range = R"("gpu_user_annotation")";
  bool has_vendor_work = false;

  explicit DeviceCategories(const ProcessInfo& info) {
    if (!info.trace) return;
    bool has_ranges = false;
    for (const auto& [category, spans] : info.trace->categories) {
      if (category.ends_with("_runtime")) runtime = json_string(category);
      has_ranges = has_ranges || category.ends_with("_user_annotation");
      if (category != "mtia_ccp_events" && category != "hpu_op") continue;
      work = json_string(category);
      has_vendor_work = true;
    }
    if (has_vendor_work && !has_ranges) range = work;
  }
};

bool is_driver_call(std::string_view name) {
  return name.size() > 2 && name.starts_with("cu") && std::isupper(static_cast<unsigned char>(name[2])) != 0;
}

// "train.py:13" as torch.profiler writes a frame.
std::string json_frame(std::string_view source) {
  const std::size_t colon = source.rfind(':');
  if (colon == std::string_view::npos) return json_string(source);
  return json_string(std::string(source.substr(0, colon)) + '(' + std::string(source.substr(colon + 1)) +
                     "): <unknown>");
}

class SpanEvents {
 public:
  SpanEvents(const Process& process, Rows& rows, EventWriter& out)
      : process_(process),
        catalog_(process.catalog),
        rows_(rows),
        out_(out),
        tensors_(process.catalog),
        categories_(process.info),
        sequence_numbers_(process) {}

  void write(const SpanView& view) {
    const Span& span = view.span;
    // Readers work these out from the arrows.
    if (span.kind == SpanKind::ModuleBackward) return;
    const Row row = rows_.of(span.thread);
    const bool is_module = span.kind == SpanKind::ModuleForward;
    out_.span(category_of(span), is_module ? texts_of(span.module).name : name_of(span), row,
              {span.begin_ns, span.end_ns});
    if (is_module) out_.arguments(texts_of(span.module).arguments);
    if (track_of(span.kind) == Track::Operators) describe_operator(view);
    if (view.launch != nullptr) describe_launch(span, *view.launch);
    if ((span.flags & SpanFlags::kNonFiniteOutput) != 0) out_.argument("Non-finite output", "true");
    if ((span.flags & SpanFlags::kThrew) != 0) out_.argument("Raised", "true");
    if ((span.flags & SpanFlags::kUnfinished) != 0) out_.argument("finished", "false");

    if (span.kind == SpanKind::BackwardNode) draw_arrow(R"("fwdbwd")", span.forward, span);
    if (view.launch != nullptr) draw_arrow(R"("ac2g")", view.launch->call, span);
  }

 private:
  struct ModuleTexts {
    std::string name;
    std::string label;
    std::string arguments;
  };

  using Cache = std::unordered_map<StringId, std::string>;

  const std::string& cached(Cache& cache, StringId id, std::string (*convert)(std::string_view)) {
    const auto [known, is_new] = cache.try_emplace(id);
    if (is_new) known->second = convert(catalog_.text(id));
    return known->second;
  }

  std::string_view name_of(const Span& span) {
    // A capture's steps are its own, even if torch.profiler marked some too.
    if (!process_.info.trace && span.kind == SpanKind::Range &&
        catalog_.text(span.name).starts_with(kStepPrefix))
      return R"("torch.profiler step")";
    return cached(strings_, span.name, json_string);
  }

  std::string_view category_of(const Span& span) {
    switch (span.kind) {
      case SpanKind::Operator:
      case SpanKind::BackwardWrapper:
      case SpanKind::BackwardNode:
        return R"("cpu_op")";
      case SpanKind::Range:
        return R"("user_annotation")";
      case SpanKind::ModuleForward:
      case SpanKind::ModuleBackward:
      case SpanKind::PythonCall:
        return R"("python_function")";
      case SpanKind::RuntimeCall:
        if (is_driver_call(catalog_.text(span.name))) return R"("cuda_driver")";
        return categories_.runtime;
      case SpanKind::Kernel:
        return R"("kernel")";
      case SpanKind::Copy:
        if (categories_.has_vendor_work && catalog_.text(span.name).starts_with("dma"))
          return categories_.work;
        return R"("gpu_memcpy")";
      case SpanKind::Fill:
        return R"("gpu_memset")";
      case SpanKind::DeviceWork:
        return categories_.work;
      case SpanKind::DeviceWait:
        return R"("cuda_sync")";
      case SpanKind::DeviceRange:
        return categories_.range;
      case SpanKind::Other:
        break;
    }
    return cached(strings_, span.schema, json_string);
  }

  // "Linear_3": the name that a trace gave it, or else a number of its own among those of its class.
  std::string instance_name(const ModuleDefinition& module) {
    const std::string& path = module.path.empty() ? module.model : module.path;
    std::string name = path.substr(path.rfind('.') + 1);
    bool is_usable = process_.info.trace && name.starts_with(module.class_name + '_');
    for (; !is_usable || !instance_names_.insert(name).second; is_usable = true)
      name = module.class_name + '_' + std::to_string(instances_[module.class_name]++);
    return name;
  }

  const ModuleTexts& texts_of(ModuleId id) {
    const auto [known, is_new] = modules_.try_emplace(id);
    if (!is_new) return known->second;
    const ModuleDefinition* found = catalog_.module(id);
    const ModuleDefinition module = found != nullptr ? *found : ModuleDefinition{.class_name = "Module"};
    return known->second = {
               json_string("nn.Module: " + instance_name(module)), json_string(catalog_.module_label(id)),
               R"("Module path":)" + json_string(module.path) + R"(,"Model":)" + json_string(module.model)};
  }

  void describe_operator(const SpanView& view) {
    const Span& span = view.span;
    const bool is_backward = span.kind == SpanKind::BackwardWrapper || span.kind == SpanKind::BackwardNode;
    out_.argument("External id", raw(span.id));
    const auto number = sequence_numbers_.of(span);
    if (number) out_.argument("Sequence number", *number);
    if (number || is_backward) out_.argument("Fwd thread id", is_backward ? 1 : 0);
    tensors_.write("Input", view.inputs, out_);
    tensors_.write("Output", view.outputs, out_);
    if (span.source != StringId::None) out_.argument("Call stack", cached(frames_, span.source, json_frame));
    if (is_backward && span.module != ModuleId::None) out_.argument("Module", texts_of(span.module).label);
    if (span.parameter != ParameterId::None)
      out_.argument("Parameter", json_string(catalog_.parameter_path(span.parameter)));
  }

  void describe_launch(const Span& span, const Launch& launch) {
    if (launch.op) out_.argument("External id", raw(launch.op.id));
    if (launch.correlation != 0) out_.argument("correlation", launch.correlation);
    const auto thread = catalog_.structure->threads.find(span.thread);
    if (thread != catalog_.structure->threads.end() && thread->second.device) {
      const std::int64_t stream = thread->second.system_id;
      out_.argument("device", *thread->second.device);
      out_.argument("stream", stream < 0 ? std::int64_t{UINT32_MAX} : stream);
      if (span.module != ModuleId::None) out_.argument("Module", texts_of(span.module).label);
    }
    if (launch.bytes != 0) out_.argument("bytes", launch.bytes);
    if (launch.bytes != 0 && span.duration_ns() > 0) {
      out_.argument("memory bandwidth (GB/s)", std::to_string(static_cast<double>(launch.bytes) /
                                                              static_cast<double>(span.duration_ns())));
    }
    if (launch.graph != 0) out_.argument("graph id", launch.graph);
    if (launch.graph_node != 0) out_.argument("graph node id", launch.graph_node);
    out_.arguments(cached(members_, launch.arguments, json_members));
  }

  void draw_arrow(std::string_view category, const SpanRef& from, const Span& to) {
    if (!from) return;
    const Row from_row = rows_.of(from.thread);
    out_.arrow(category, from_row, from.begin_ns, rows_.of(to.thread), to.begin_ns);
  }

  const Process& process_;
  const Catalog& catalog_;
  Rows& rows_;
  EventWriter& out_;
  TensorArguments tensors_;
  DeviceCategories categories_;
  SequenceNumbers sequence_numbers_;
  Cache strings_;
  Cache frames_;
  Cache members_;
  std::unordered_map<ModuleId, ModuleTexts> modules_;
  std::map<std::string, int> instances_;
  std::set<std::string> instance_names_;
};

}  // namespace

void write_spans(const std::shared_ptr<const Process>& process, Rows& rows, EventWriter& out) {
  SpanEvents events(*process, rows, out);
  for_each_in_time_order({.processes = {process}},
                         [&](const Process& /*process*/, const SpanView& view) { events.write(view); });
  if (!process->open) return;
  for (const SpanView& view : process->open->spans()) events.write(view);
}

}  // namespace stepscope::chrome
