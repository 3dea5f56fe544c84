// The optimizers of the process: their groups, hyperparameters and state. Holds them weakly. Needs the GIL.
#pragma once

#include <vector>

#include "capture/python/native/objects.h"

namespace stepscope::python {

class Optimizers {
 public:
  std::uint32_t identify(PyObject* optimizer);
  void name(PyObject* optimizer, const char* name);
  void list_slots(std::vector<ss_slot>& slots);  // Also retires those that are gone.

  // For optimizers that step where we cannot see it, as inside a compiled function.
  void note_stepped(std::uint32_t id);
  void send_those_never_seen_stepping();

  static void add_slots(std::uint32_t id, PyObject* optimizer, std::vector<ss_slot>& slots);
  void send_hyperparameters(std::uint32_t id, PyObject* optimizer);
  static void send_state(std::uint32_t id, PyObject* optimizer);

 private:
  // A hyperparameter as it was last sent. Only values that cannot change are held.
  struct Sent {
    std::uint32_t group = 0;
    Ref name;
    Ref value;
  };

  struct Entry {
    const PyObject* address = nullptr;  // Quicker to compare than the reference is to follow.
    WeakRef optimizer;
    std::uint32_t id = 0;
    bool stepped = false;
    std::vector<Sent> sent;  // In the order of the groups and their keys.
  };

  void retire_freed();

  std::vector<Entry> entries_;
};

}  // namespace stepscope::python
