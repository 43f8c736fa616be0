// The fuzzer's seeds, and each input with which it has found a fault.
#include <doctest/doctest.h>

#include "../fuzz/readers.h"
#include "support/files.h"

namespace pirc::testing {
namespace {

TEST_CASE("fuzz: each kept input is read or refused, and nothing worse") {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(PIRC_FUZZ_INPUTS)) {
    if (!entry.is_regular_file()) continue;
    CAPTURE(entry.path().string());
    const FuzzedReader read = fuzzedReaders().at(entry.path().parent_path().filename());
    CHECK_NOTHROW(read(readFile(entry)));
    ++count;
  }
  CHECK(count > 0);
}

}  // namespace
}  // namespace pirc::testing
