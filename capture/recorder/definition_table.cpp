#include "capture/recorder/definition_table.h"

#include <utility>
#include <vector>

namespace stepscope {
namespace {

// A script that puts its step number in range names, or never repeats a shape, must not fill memory.
constexpr std::size_t kMaxStrings = 100'000;
constexpr std::size_t kMaxBytesOfStrings = std::size_t{8} << 20;
constexpr std::size_t kMaxSpecs = 100'000;
// And two for each thing that is defined, since moving a model changes all of it.
constexpr std::size_t kMaxChanges = 50'000;
constexpr std::size_t kParametersInChange = 16;
constexpr std::size_t kMaxStringBytes = 4096;
constexpr std::string_view kOverflowName = "(too many different names)";

const char* layout_name(std::uint8_t layout) {
  switch (layout) {
    case SS_SPARSE:
      return "sparse";
    case SS_MKLDNN:
      return "mkldnn";
    case SS_NESTED:
      return "nested";
    default:
      return "strided";
  }
}

}  // namespace

DefinitionTable::DefinitionTable(const ss_torch& torch, ProcessInfo process)
    : torch_(torch), process_(std::move(process)) {
  new_.process = process_;
}

StringId DefinitionTable::intern(std::string_view text, Room room) {
  text = text.substr(0, kMaxStringBytes);
  const std::lock_guard lock(mutex_);
  const bool has_too_many = strings_.size() >= kMaxStrings;
  if ((has_too_many || string_bytes_ >= kMaxBytesOfStrings) && room == Room::Shared &&
      !strings_.contains(text)) {
    limits.reached(has_too_many ? "names and source lines" : "bytes of names and source lines",
                   has_too_many ? kMaxStrings : kMaxBytesOfStrings, "further ones share one name");
    text = kOverflowName;
  }
  if (const auto known = strings_.find(text); known != strings_.end()) return known->second;
  string_bytes_ += text.size();
  const auto id = StringId(strings_.size() + 1);
  strings_.emplace(text, id);
  new_.strings.push_back({id, std::string(text)});
  return id;
}

SpecId DefinitionTable::intern(const RawTensor& tensor) {
  if (tensor.form.layout == SS_UNDEFINED) return SpecId::None;
  RawTensor shapeless = tensor;
  shapeless.form.size_count = shapeless.form.stride_count = 0;
  shapeless.form.has_shape = false;

  const std::lock_guard lock(mutex_);
  const bool fits = specs_.size() < kMaxSpecs || specs_.contains(tensor.spec_key());
  if (!fits) limits.reached("shapes", kMaxSpecs, "tensors of further ones are shown without a shape");
  const RawTensor& kept = fits ? tensor : shapeless;
  if (const auto known = specs_.find(kept.spec_key()); known != specs_.end()) return known->second;
  TensorSpec spec = spec_of(kept);
  spec.id = SpecId(specs_.size() + 1);
  specs_.emplace(kept.spec_key(), spec.id);
  return new_.specs.emplace_back(std::move(spec)).id;
}

SpecId DefinitionTable::intern(const ss_tensor_view& view) {
  std::vector<std::byte> bytes(RawTensor::size_for(view));
  return intern(*RawTensor::write(bytes.data(), view));
}

TensorSpec DefinitionTable::spec_of(const RawTensor& tensor) const {
  const RawTensor::Form& form = tensor.form;
  const std::int64_t* strides = tensor.extents() + form.size_count;
  TensorSpec spec{.dtype = torch_.dtype_name(form.dtype),
                  .device = torch_.device_name(form.device_type),
                  .layout = layout_name(form.layout),
                  .has_shape = form.has_shape,
                  .sizes = {tensor.extents(), strides},
                  .strides = {strides, strides + form.stride_count}};
  if (form.device_index >= 0) spec.device += ":" + std::to_string(form.device_index);
  return spec;
}

void DefinitionTable::define(ThreadDefinition thread) {
  const std::lock_guard lock(mutex_);
  new_.threads.push_back(std::move(thread));
}

// Readers and every segment hold all definitions, superseded ones too.
bool DefinitionTable::admits(std::uint32_t id, std::vector<bool>& defined, std::size_t weight) {
  if (id >= defined.size()) defined.resize(id + 1);
  if (!defined[id]) {
    defined[id] = true;
    ++first_definitions_;
    return true;
  }
  if (changes_ + weight > kMaxChanges + (2 * first_definitions_)) {
    limits.reached("changes to modules, parameters and optimizers", kMaxChanges,
                   "they are shown as they were by then");
    return false;
  }
  changes_ += weight;
  return true;
}

void DefinitionTable::define(ModuleDefinition module) {
  const std::lock_guard lock(mutex_);
  if (admits(raw(module.id), modules_)) new_.modules.push_back(std::move(module));
}

void DefinitionTable::define(ParameterDefinition parameter) {
  const std::lock_guard lock(mutex_);
  if (admits(raw(parameter.id), parameters_)) new_.parameters.push_back(std::move(parameter));
}

void DefinitionTable::define(OptimizerDefinition optimizer) {
  const std::lock_guard lock(mutex_);
  std::size_t parameters = 0;
  for (const auto& group : optimizer.groups) parameters += group.size();
  if (admits(raw(optimizer.id), optimizers_, 1 + (parameters / kParametersInChange)))
    new_.optimizers.push_back(std::move(optimizer));
}

void DefinitionTable::define(GroupDefinition group) {
  const std::lock_guard lock(mutex_);
  new_.groups.push_back(std::move(group));
}

void DefinitionTable::define(PlacementDefinition placement) {
  const std::lock_guard lock(mutex_);
  new_.placements.push_back(std::move(placement));
}

void DefinitionTable::change_process(const std::function<void(ProcessInfo&)>& change) {
  const std::lock_guard lock(mutex_);
  change(process_);
  new_.process = process_;
}

Definitions DefinitionTable::take_new() {
  const std::lock_guard lock(mutex_);
  return std::exchange(new_, {});
}

}  // namespace stepscope
