// libFuzzer's entry points. The first argument, `--NAME`, chooses the reader.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "readers.h"

namespace {

pirc::testing::FuzzedReader chosenReader;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const auto& [name, reader] : pirc::testing::fuzzedReaders()) {
    if (*argc > 1 && (*argv)[1] == "--" + name) chosenReader = reader;
  }
  if (chosenReader != nullptr) return 0;
  for (const auto& [name, reader] : pirc::testing::fuzzedReaders()) std::puts(name.c_str());
  std::exit(*argc > 1 ? EXIT_FAILURE : EXIT_SUCCESS);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosenReader({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
