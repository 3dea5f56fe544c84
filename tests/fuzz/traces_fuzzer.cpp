// The trace importer with its repairs, and the store behind it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "model/format/error.h"
#include "model/format/file_descriptor.h"
#include "model/sources/source.h"
#include "model/store/store.h"
#include "tests/fuzz/look_at.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stepscope;
  const FileDescriptor file(::memfd_create("trace", MFD_CLOEXEC));
  require(::write(file.get(), data, size) == static_cast<ssize_t>(size));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  if (!is_trace(path)) return 0;
  Store store;
  try {
    read_source(path, store);
  } catch (const Error& error) {
    require(*error.what() != '\0');
  }
  look_at(*store.snapshot());
  return 0;
}
