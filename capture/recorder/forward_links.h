// Remembers where each autograd node was made, until its backward runs. Drain thread only.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "model/format/detail.h"

namespace stepscope {

// A stack of module calls, outermost first. None is the empty one.
enum class CallStackId : std::uint32_t { None = 0 };

class CallStacks {
 public:
  static constexpr std::size_t kMostStacks = 200'000;

  bool is_full() const { return frames_.size() >= kMostStacks; }
  // Once it is full, a new path forgets its callers.
  CallStackId push(CallStackId stack, ModuleId module) {
    if (is_full() && !ids_.contains({stack, module})) stack = CallStackId::None;
    const auto [entry, is_new] = ids_.try_emplace({stack, module}, CallStackId(frames_.size()));
    if (is_new) frames_.emplace_back(stack, module);
    return entry->second;
  }
  ModuleId top(CallStackId stack) const { return frames_[raw(stack)].second; }
  CallStackId pop(CallStackId stack) const { return frames_[raw(stack)].first; }

 private:
  using Frame = std::pair<CallStackId, ModuleId>;
  std::vector<Frame> frames_{Frame{}};
  std::map<Frame, CallStackId> ids_;
};

struct ForwardLink {
  SpanRef span;
  CallStackId stack{};
  StringId source{};
};

// Several operators may start with the same sequence number; the last of them made the node.
class ForwardLinks {
 public:
  void remember(std::uint64_t thread, std::int64_t sequence, const ForwardLink& link) {
    const std::size_t index = index_of(thread, sequence);
    if (index >= entries_.size()) entries_.resize(index + 1);
    entries_[index] = {thread, sequence, link};
  }

  const ForwardLink* find(std::uint64_t thread, std::int64_t sequence) const {
    const std::size_t index = index_of(thread, sequence);
    if (sequence < 0 || index >= entries_.size()) return nullptr;
    const Entry& entry = entries_[index];
    return entry.thread == thread && entry.sequence == sequence ? &entry.link : nullptr;
  }

 private:
  struct Entry {
    std::uint64_t thread = 0;
    std::int64_t sequence = -1;
    ForwardLink link;
  };

  // Newer nodes overwrite older ones, so a graph of more nodes than this loses its first links.
  static constexpr std::size_t kCapacity = 1 << 18;
  static constexpr std::uint64_t kThreadSpacing = 40'503;

  static std::size_t index_of(std::uint64_t thread, std::int64_t sequence) {
    return (((thread - 1) * kThreadSpacing) + static_cast<std::uint64_t>(sequence)) % kCapacity;
  }

  std::vector<Entry> entries_;
};

}  // namespace stepscope
