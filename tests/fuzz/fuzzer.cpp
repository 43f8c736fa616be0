// libFuzzer's entry points. The first argument, `--NAME`, chooses the reader.
// `--show FILE` prints the program that an input of the reader `op` stands for.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "op_program.h"
#include "readers.h"
#include "support/files.h"

namespace {

pirc::testing::FuzzedReader chosenReader;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  if (*argc == 3 && std::string_view((*argv)[1]) == "--show") {
    std::fputs(pirc::testing::programOfOneOp(pirc::readFile((*argv)[2])).c_str(), stdout);
    std::exit(EXIT_SUCCESS);
  }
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
