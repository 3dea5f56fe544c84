#include "capture/python/native/optimizers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

namespace stepscope::python {
namespace {

PyObject* groups_of(PyObject* optimizer) {
  static const Name param_groups("param_groups");
  return own_attribute(optimizer, param_groups);
}

void append_string(std::string& json, std::string_view text) {
  constexpr std::size_t kMaxBytes = 200;
  json += '"';
  for (const char character : text.substr(0, kMaxBytes)) {
    if (character == '"' || character == '\\') json += '\\';
    json += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
  }
  json += '"';
}

void append_number(std::string& json, double value) {
  if (!std::isfinite(value))
    return append_string(json, std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
  std::array<char, 32> text{};
  json.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr);
}

// What cannot be read without running code or waiting for a device is named by its class.
void append_value(std::string& json, PyObject* value, bool may_be_list) {
  constexpr Py_ssize_t kMaxListLength = 16;
  if (value == Py_None || PyBool_Check(value)) {
    json += value == Py_None ? "null" : value == Py_True ? "true" : "false";
  } else if (PyFloat_Check(value) || PyLong_Check(value)) {
    append_number(json, PyFloat_Check(value) ? PyFloat_AS_DOUBLE(value) : PyLong_AsDouble(value));
    PyErr_Clear();
  } else if (const char* text = text_of(value)) {
    append_string(json, text);
  } else if (const auto scalar = host_scalar(value)) {
    append_number(json, *scalar);
  } else if (may_be_list && length(value) > 0 && length(value) <= kMaxListLength) {
    for (Py_ssize_t i = 0; i < length(value); ++i)
      append_value(json += i == 0 ? "[" : ", ", element(value, i), false);
    json += ']';
  } else if (std::string_view(Py_TYPE(value)->tp_name).starts_with("numpy.float")) {
    append_number(json, PyFloat_AsDouble(value));
  } else {
    append_string(json, std::string("<") + class_name(value) + ">");
  }
}

bool is_plain_value(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyFloat_CheckExact(value) || PyLong_CheckExact(value) ||
         PyUnicode_CheckExact(value);
}

bool is_constant(PyObject* value) {
  if (!PyTuple_CheckExact(value)) return is_plain_value(value);
  for (Py_ssize_t i = 0; i < length(value); ++i) {
    if (!is_plain_value(element(value, i))) return false;
  }
  return true;
}

}  // namespace

std::uint32_t Optimizers::identify(PyObject* optimizer) {
  const auto known = std::ranges::find_if(entries_, [&](const Entry& each) {
    return each.address == optimizer && each.optimizer.get() == optimizer;
  });
  if (known != entries_.end()) return known->id;
  retire_freed();  // In a pause nothing else does.
  const std::uint32_t id = ss_define_optimizer(0, class_name(optimizer), "");
  entries_.push_back({optimizer, WeakRef(optimizer), id});
  return id;
}

void Optimizers::name(PyObject* optimizer, const char* name) {
  ss_define_optimizer(identify(optimizer), class_name(optimizer), name);
}

void Optimizers::retire_freed() {
  std::erase_if(entries_, [](const Entry& entry) {
    if (entry.optimizer.get() == nullptr) ss_retire_optimizer(entry.id);
    return entry.optimizer.get() == nullptr;
  });
}

void Optimizers::list_slots(std::vector<ss_slot>& slots) {
  retire_freed();
  for (const Entry& entry : entries_) add_slots(entry.id, entry.optimizer.get(), slots);
}

void Optimizers::add_slots(std::uint32_t id, PyObject* optimizer, std::vector<ss_slot>& slots) {
  static const Name params("params");
  PyObject* groups = groups_of(optimizer);
  for (Py_ssize_t group = 0; group < length(groups); ++group) {
    PyObject* parameters = item(element(groups, group), params.get());
    for (Py_ssize_t i = 0; i < length(parameters); ++i) {
      PyObject* parameter = element(parameters, i);
      if (const ss_tensor* tensor = tensor_of(parameter)) {
        slots.push_back({parameter, tensor, nullptr, id, static_cast<std::uint32_t>(group), SS_OPTIMIZED});
      }
    }
  }
}

void Optimizers::note_stepped(std::uint32_t id) {
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  if (entry != entries_.end()) entry->stepped = true;
}

void Optimizers::send_those_never_seen_stepping() {
  for (const Entry& entry : entries_) {
    PyObject* optimizer = entry.stepped ? nullptr : entry.optimizer.get();
    if (optimizer == nullptr) continue;
    send_hyperparameters(entry.id, optimizer);
    send_state(entry.id, optimizer);
  }
}

void Optimizers::send_hyperparameters(std::uint32_t id, PyObject* optimizer) {
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  if (entry == entries_.end()) return;
  PyObject* groups = groups_of(optimizer);
  std::size_t count = 0;
  std::string json;
  for (Py_ssize_t group = 0; group < length(groups); ++group) {
    for_each_item(element(groups, group), [&](PyObject* key, PyObject* value) {
      if (count == entry->sent.size()) entry->sent.emplace_back();
      Sent& sent = entry->sent[count++];
      if (sent.value.get() == value && sent.name.get() == key && sent.group == group) return;
      const bool can_hold = PyUnicode_CheckExact(key) && is_constant(value);
      sent =
          can_hold ? Sent{static_cast<std::uint32_t>(group), Ref::borrow(key), Ref::borrow(value)} : Sent{};
      const char* name = text_of(key);
      if (name == nullptr || name == std::string_view("params") || name == std::string_view("param_names"))
        return;
      json.clear();
      append_value(json, value, true);
      ss_hyperparameter(id, static_cast<std::uint32_t>(group), name, json.c_str());
    });
  }
  entry->sent.resize(count);
}

void Optimizers::send_state(std::uint32_t id, PyObject* optimizer) {
  static const Name state("state");
  if (!ss_wants_optimizer_state()) return;
  for_each_item(own_attribute(optimizer, state), [&](PyObject* parameter, PyObject* entries) {
    for_each_item(entries, [&](PyObject* key, PyObject* value) {
      const char* name = text_of(key);
      if (name == nullptr) return;
      if (const ss_tensor* tensor = tensor_of(value)) ss_optimizer_state(id, parameter, name, tensor);
      // L-BFGS keeps its history in lists.
      for (Py_ssize_t i = 0; i < length(value); ++i) {
        const ss_tensor* member = tensor_of(element(value, i));
        if (member)
          ss_optimizer_state(id, parameter, (name + ("[" + std::to_string(i) + "]")).c_str(), member);
      }
    });
  });
}

}  // namespace stepscope::python
