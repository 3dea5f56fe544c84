// The part of the C ABI that starts, stops and labels a recording.
#include <string>

#include "capture/recorder/abi.h"
#include "capture/recorder/current.h"
#include "capture/recorder/warning.h"

using namespace stepscope;

namespace {

void change_process(const std::function<void(ProcessInfo&)>& change) {
  while_recording([&](ThreadContext& context) { context.recorder->log.definitions.change_process(change); });
}

}  // namespace

const char* ss_start(const ss_options* options) {
  try {
    start_recording(*options);
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string cause;
    cause = error.what();
    return cause.c_str();
  }
}

void ss_stop() { without_exceptions(stop_recording); }

void ss_note_interrupt() {
  while_recording([](ThreadContext& context) { context.recorder->log.interrupted = true; });
}

uint64_t ss_recording() { return current_recording(); }

const char* ss_capture_path() {
  return while_recording([](ThreadContext& context) { return context.recorder->capture_path.c_str(); });
}

const char* ss_address() {
  return while_recording([](ThreadContext& context) { return context.recorder->address.c_str(); });
}

void ss_set_rank(int32_t rank) {
  change_process([&](ProcessInfo& process) { process.rank = rank; });
}

void ss_set_loader_worker() {
  change_process([](ProcessInfo& process) { process.role = ProcessRole::LoaderWorker; });
}

size_t ss_id_table_size() {
  return while_recording([](ThreadContext& context) {
    EventLog& log = context.recorder->log;
    return log.storages.size() + log.allocations.size() + log.known_tensors;
  });
}

void ss_warn(const char* message) {
  without_exceptions([&] { warn_once(message); });
}
