#include "capture/recorder/abi_compiler.h"

#include <utility>

#include "capture/recorder/clock.h"
#include "capture/recorder/current.h"
#include "model/format/observation_kind.h"

using namespace stepscope;

namespace {

struct OpenCompilation {
  std::uint64_t recording = 0;
  Observation begun;
};

thread_local OpenCompilation open_compilation;

}  // namespace

bool ss_compilation_begin(const char* subject, uint32_t earlier) {
  return while_recording([&](ThreadContext& context) {
    const Recorder& recorder = *context.recorder;
    if (recorder.log.paused || open_compilation.recording == context.recording) return false;
    const auto source_line = recorder.front_end.source_line;
    open_compilation = {context.recording,
                        {.time_ns = now_ns(),
                         .kind = ObservationKind::Compilation,
                         .source = StringId{source_line ? source_line() : 0},
                         .total = earlier,
                         .text = subject}};
    return true;
  });
}

void ss_compilation_end() {
  while_recording([](ThreadContext& context) {
    auto [recording, seen] = std::exchange(open_compilation, {});
    if (recording != context.recording) return;
    const std::int64_t begin_ns = std::exchange(seen.time_ns, now_ns());
    seen.count = seen.time_ns - begin_ns;
    context.recorder->log.observations.push(std::move(seen));
  });
}
