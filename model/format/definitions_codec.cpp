#include <definitions_generated.h>

#include "model/format/flat_tables.h"
#include "model/format/known_values.h"
#include "model/format/payloads.h"

namespace stepscope {
namespace {

auto write_category(FlatBuilder& out, const CategoryCount& count) {
  return flat::CreateCategory(out, write_text(out, count.category), count.spans);
}

CategoryCount read_category(FlatReader& in, const flat::Category& count) {
  return {in.text(count.category()), count.spans()};
}

auto write_trace(FlatBuilder& out, const TraceOrigin& trace) {
  return flat::CreateTrace(out, write_text(out, trace.file_name),
                           write_list(out, trace.categories, write_category),
                           write_text(out, trace.metadata_json));
}

std::optional<TraceOrigin> read_trace(FlatReader& in, const flat::Trace* trace) {
  if (trace == nullptr) return std::nullopt;
  return TraceOrigin{in.text(trace->file_name()), in.list<CategoryCount>(trace->categories(), read_category),
                     in.text(trace->metadata_json())};
}

auto write_process(FlatBuilder& out, const ProcessInfo& process) {
  return flat::CreateProcess(out, write_text(out, process.host), write_text(out, process.command),
                             write_text(out, process.torch_version), process.pid, process.rank,
                             process.begin_ns, process.wall_clock_ns, raw(process.detail), raw(process.role),
                             process.watch_nan, process.trace ? write_trace(out, *process.trace) : 0,
                             process.world_size, write_text(out, process.job),
                             write_text(out, process.clock));
}

ProcessInfo read_process(FlatReader& in, const flat::Process& process) {
  const DetailMode detail{process.detail()};
  const ProcessRole role{process.role()};
  return {.host = in.text(process.host()),
          .command = in.text(process.command()),
          .torch_version = in.text(process.torch_version()),
          .pid = process.pid(),
          .rank = process.rank(),
          .begin_ns = process.begin_ns(),
          .wall_clock_ns = process.wall_clock_ns(),
          .detail = is_known(detail) ? detail : DetailMode::Auto,
          .role = is_known(role) ? role : ProcessRole::Trainer,
          .watch_nan = process.watch_nan(),
          .trace = read_trace(in, process.trace()),
          .world_size = process.world_size(),
          .job = in.text(process.job()),
          .clock = in.text(process.clock())};
}

auto write_string(FlatBuilder& out, const StringDefinition& string) {
  return flat::CreateText(out, raw(string.id), write_text(out, string.text));
}

StringDefinition read_string(FlatReader& in, const flat::Text& string) {
  return {StringId{string.id()}, in.text(string.text())};
}

auto write_spec(FlatBuilder& out, const TensorSpec& spec) {
  return flat::CreateSpec(out, raw(spec.id), write_text(out, spec.dtype), write_text(out, spec.device),
                          write_text(out, spec.layout), spec.has_shape, out.CreateVector(spec.sizes),
                          out.CreateVector(spec.strides));
}

TensorSpec read_spec(FlatReader& in, const flat::Spec& spec) {
  return {.id = SpecId{spec.id()},
          .dtype = in.text(spec.dtype()),
          .device = in.text(spec.device()),
          .layout = in.text(spec.layout()),
          .has_shape = spec.has_shape(),
          .sizes = in.numbers<std::int64_t>(spec.sizes()),
          .strides = in.numbers<std::int64_t>(spec.strides())};
}

auto write_thread(FlatBuilder& out, const ThreadDefinition& thread) {
  return flat::CreateThread(out, raw(thread.id), thread.system_id, write_text(out, thread.name),
                            thread.device, write_text(out, thread.device_name));
}

ThreadDefinition read_thread(FlatReader& in, const flat::Thread& thread) {
  return {ThreadId{thread.id()}, thread.system_id(), in.text(thread.name()), thread.device(),
          in.text(thread.device_name())};
}

auto write_module(FlatBuilder& out, const ModuleDefinition& module) {
  return flat::CreateModule(out, raw(module.id), raw(module.parent), write_text(out, module.model),
                            write_text(out, module.path), write_text(out, module.class_name), module.removed);
}

ModuleDefinition read_module(FlatReader& in, const flat::Module& module) {
  return {.id = ModuleId{module.id()},
          .parent = ModuleId{module.parent()},
          .model = in.text(module.model()),
          .path = in.text(module.path()),
          .class_name = in.text(module.class_name()),
          .removed = module.removed()};
}

auto write_attribute(FlatBuilder& out, const Attribute& attribute) {
  return flat::CreateAttribute(out, raw(attribute.module), write_text(out, attribute.name));
}

Attribute read_attribute(FlatReader& in, const flat::Attribute& attribute) {
  return {ModuleId{attribute.owner()}, in.text(attribute.name())};
}

auto write_parameter(FlatBuilder& out, const ParameterDefinition& parameter) {
  return flat::CreateParameter(out, raw(parameter.id), parameter.is_buffer,
                               write_list(out, parameter.attributes, write_attribute), raw(parameter.spec),
                               parameter.requires_grad, parameter.removed);
}

ParameterDefinition read_parameter(FlatReader& in, const flat::Parameter& parameter) {
  return {.id = ParameterId{parameter.id()},
          .is_buffer = parameter.is_buffer(),
          .attributes = in.list<Attribute>(parameter.attributes(), read_attribute),
          .spec = SpecId{parameter.spec()},
          .requires_grad = parameter.requires_grad(),
          .removed = parameter.removed()};
}

auto write_group(FlatBuilder& out, const std::vector<ParameterId>& group) {
  return flat::CreateGroup(out, out.CreateVectorScalarCast<std::uint32_t>(group.data(), group.size()));
}

std::vector<ParameterId> read_group(FlatReader& in, const flat::Group& group) {
  return in.numbers<ParameterId>(group.parameters());
}

auto write_optimizer(FlatBuilder& out, const OptimizerDefinition& optimizer) {
  return flat::CreateOptimizer(out, raw(optimizer.id), write_text(out, optimizer.class_name),
                               write_text(out, optimizer.name),
                               write_list(out, optimizer.groups, write_group));
}

OptimizerDefinition read_optimizer(FlatReader& in, const flat::Optimizer& optimizer) {
  return {.id = OptimizerId{optimizer.id()},
          .class_name = in.text(optimizer.class_name()),
          .name = in.text(optimizer.name()),
          .groups = in.list<std::vector<ParameterId>>(optimizer.groups(), read_group)};
}

auto write_process_group(FlatBuilder& out, const GroupDefinition& group) {
  return flat::CreateProcessGroup(out, raw(group.id), write_text(out, group.name),
                                  write_text(out, group.description), write_text(out, group.backend),
                                  group.size, group.own_rank, out.CreateVector(group.ranks));
}

GroupDefinition read_process_group(FlatReader& in, const flat::ProcessGroup& group) {
  return {.id = GroupId{group.id()},
          .name = in.text(group.name()),
          .description = in.text(group.description()),
          .backend = in.text(group.backend()),
          .size = group.size(),
          .own_rank = group.own_rank(),
          .ranks = in.numbers<std::int32_t>(group.ranks())};
}

auto write_placement(FlatBuilder& out, const PlacementDefinition& placement) {
  return flat::CreatePlacement(out, raw(placement.id), write_text(out, placement.text),
                               out.CreateVector(placement.shard_ranks),
                               out.CreateVector(placement.replica_ranks), placement.is_partial);
}

PlacementDefinition read_placement(FlatReader& in, const flat::Placement& placement) {
  return {.id = PlacementId{placement.id()},
          .text = in.text(placement.text()),
          .shard_ranks = in.numbers<std::int32_t>(placement.shard_ranks()),
          .replica_ranks = in.numbers<std::int32_t>(placement.replica_ranks()),
          .is_partial = placement.is_partial()};
}

}  // namespace

bool is_consistent(const Definitions& definitions) {
  return !definitions.process || is_valid_time(definitions.process->begin_ns);
}

std::string_view encode_payload(const Definitions& definitions, std::string& buffer) {
  FlatBuilder out;
  const auto root = flat::CreateDefinitions(
      out, definitions.process ? write_process(out, *definitions.process) : 0,
      write_list(out, definitions.strings, write_string), write_list(out, definitions.specs, write_spec),
      write_list(out, definitions.threads, write_thread), write_list(out, definitions.modules, write_module),
      write_list(out, definitions.parameters, write_parameter),
      write_list(out, definitions.optimizers, write_optimizer),
      write_list(out, definitions.groups, write_process_group),
      write_list(out, definitions.placements, write_placement));
  return buffer.assign(finish_payload(out, root));
}

std::optional<Definitions> decode_definitions(std::string_view payload) {
  FlatReader in(payload);
  const auto* root = in.root<flat::Definitions>();
  if (!root) return std::nullopt;
  Definitions definitions{.strings = in.list<StringDefinition>(root->strings(), read_string),
                          .specs = in.list<TensorSpec>(root->specs(), read_spec),
                          .threads = in.list<ThreadDefinition>(root->threads(), read_thread),
                          .modules = in.list<ModuleDefinition>(root->modules(), read_module),
                          .parameters = in.list<ParameterDefinition>(root->parameters(), read_parameter),
                          .optimizers = in.list<OptimizerDefinition>(root->optimizers(), read_optimizer),
                          .groups = in.list<GroupDefinition>(root->groups(), read_process_group),
                          .placements = in.list<PlacementDefinition>(root->placements(), read_placement)};
  if (root->process()) definitions.process = read_process(in, *root->process());
  if (in.overspent() || !is_consistent(definitions)) return std::nullopt;
  return definitions;
}

}  // namespace stepscope
