// What an operator does to its tensor arguments: the dispatcher's annotations, corrected where they mislead.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/store/lane.h"

namespace stepscope {

enum class Access : std::uint8_t {
  Read,
  Update,     // Read, then written.
  Overwrite,  // Written whatever it held, as `out=` is.
  Ignore,     // Neither, as the tensor that set_() points elsewhere.
};

constexpr bool reads(Access access) { return access == Access::Read || access == Access::Update; }
constexpr bool writes(Access access) { return access == Access::Update || access == Access::Overwrite; }

struct SchemaArgument {
  std::string name;
  Access access = Access::Read;
  // A write happens only if the argument at this position is true, or is a tensor that was given.
  std::optional<std::uint16_t> condition;
};

struct OperatorSchema {
  std::string name;  // Without the overload. Empty without a schema, as for an autograd.Function.
  std::vector<SchemaArgument> arguments;
  std::vector<bool> written_results;
  bool works_by_member = false;  // Member n of each list meets only member n of the others.
  bool may_leave_base = false;   // Its view may reach memory outside its argument.
  bool adopts_argument = false;  // Its argument was just made, without an operator.

  Access access(const SpanView& call, const TensorUse& input) const;
  bool writes_result(const TensorUse& output) const;
};

// Text that is no schema gives one that reads everything.
OperatorSchema parse_schema(std::string_view text);

}  // namespace stepscope
