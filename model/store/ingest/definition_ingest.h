#pragma once

#include <cstdint>

#include "model/store/snapshot.h"

namespace stepscope {

// Definitions into a process's `info` and `catalog`.
class DefinitionIngest {
 public:
  // Returns how many records made no sense and were left out.
  std::uint64_t add(Definitions definitions, Process& process);

  // Structure is copied whole, so that waits until a snapshot needs it.
  void publish(Catalog& catalog);

 private:
  template <typename Value>
  bool place(AppendLog<Value>& values, std::uint32_t id, Value value);
  template <typename Id, typename Definition>
  std::uint64_t define(std::map<Id, Definition>& known, std::vector<Definition>& definitions);

  Structure structure_;
  bool structure_changed_ = false;
  std::size_t blanks_left_ = 1 << 16;  // Lost definitions leave blanks; a wild ID must not leave billions.
};

}  // namespace stepscope
