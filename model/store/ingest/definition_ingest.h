#pragma once

#include <cstdint>

#include "model/store/snapshot.h"

namespace stepscope {

// Lost definitions leave blanks. Wild IDs must not leave billions, so all streams share one allowance.
struct BlankAllowance {
  std::size_t left = std::size_t{1} << 18;
};

// Definitions into a process's `info` and `catalog`.
class DefinitionIngest {
 public:
  explicit DefinitionIngest(BlankAllowance& blanks) : blanks_left_(blanks.left) {}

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
  std::size_t& blanks_left_;
};

}  // namespace stepscope
