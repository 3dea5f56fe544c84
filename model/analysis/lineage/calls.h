// Groups the spans of a step into the operators that a user thinks in.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "model/store/snapshot.h"

namespace stepscope {

// An outermost operator, or a backward node with what else its wrapper did. A span with a backward pass, a
// collective or an optimizer's step inside it is no call, since data flows both in and out of those: its
// parts are calls instead.
struct Call {
  const SpanView* shown = nullptr;
  std::span<const SpanView* const> spans;  // All of it, each span before those inside it.
};

class CallList {
 public:
  CallList(const Process& process, TimeRange range, const std::stop_token& stop);
  CallList(const CallList&) = delete;
  CallList& operator=(const CallList&) = delete;

  std::span<const Call> calls() const { return calls_; }  // In the order they began.
  std::optional<std::size_t> call_with(SpanId span);

 private:
  void add_calls(const Catalog& catalog, std::span<const SpanView* const> thread);

  std::deque<SpanView> views_;
  std::vector<const SpanView*> ordered_;
  std::vector<Call> calls_;
  std::vector<std::pair<SpanId, std::size_t>> by_id_;  // Filled on first use.
};

// The operators and backward nodes open on a thread at that time, outermost first. A wrapper gives its node.
std::vector<Span> operators_at(const Process& process, ThreadId thread, std::int64_t time_ns);

}  // namespace stepscope
