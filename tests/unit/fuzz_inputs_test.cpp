// The fuzzer's seeds, and each input with which it has found a fault.
#include <doctest/doctest.h>

#include "op_program.h"
#include "readers.h"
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

TEST_CASE("fuzz: random operands and attributes are taken or refused by every op") {
  std::mt19937 random(1);
  for (int turn = 0; turn < 10'000; ++turn) {
    const std::string bytes = randomChoices(random);
    CHECK_NOTHROW_MESSAGE(fuzzedReaders().at("op")(bytes), programOfOneOp(bytes));
  }
}

}  // namespace
}  // namespace pirc::testing
