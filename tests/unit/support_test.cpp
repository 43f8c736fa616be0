#include <atomic>
#include <cmath>

#include "checks.h"
#include "support/files.h"
#include "support/npy.h"
#include "support/parallel.h"
#include "support/text.h"

namespace pirc {
namespace {

using Strings = std::vector<std::string>;

// As numpy.save writes it, but for the padding.
std::string npyFile(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         data;
}

size_t fileCount(const Path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST_CASE("support: lists split only outside brackets") {
  CHECK(splitList(" a, min(b, c) ,[d, e]") == Strings{"a", "min(b, c)", "[d, e]"});
  CHECK(splitList("a,") == Strings{"a", ""});
  CHECK(splitList(" ").empty());
}

TEST_CASE("support: quoting leaves one line, and UTF-8 as it is") {
  CHECK(inQuotes("a\"b\\c\n宽") == R"("a\"b\\c\x0a宽")");
}

TEST_CASE("support: literals convert as x86 casts do") {
  const std::vector<double> values = {2.9, -2.9, 3e9, NAN};
  CHECK(Literal::ofReals(DType::Int32, {4}, values).ints() == Ints{2, -2, INT32_MIN, INT32_MIN});
  CHECK(Literal::ofInts(DType::UInt8, {2}, Ints{-1, 257}).ints() == Ints{255, 1});
  CHECK(Literal::ofInts(DType::Bool, {2}, Ints{0, 256}).ints() == Ints{0, 1});
}

TEST_CASE("support: strides transpose, reverse and repeat") {
  const Literal matrix = Literal::ofInts(DType::Int16, {2, 3}, sequence(0, 6));
  CHECK(matrix.strided({3, 2}, {1, 3}, 0).ints() == Ints{0, 3, 1, 4, 2, 5});
  CHECK(matrix.strided({2, 2}, {0, -1}, 5).ints() == Ints{5, 4, 5, 4});
}

TEST_CASE("support: impossible shapes are input errors") {
  CHECK_REFUSED(elementCount(Ints{2, -1}), "cannot have the size -1");
  CHECK_REFUSED(elementCount(Ints{1LL << 40, 1LL << 40}), "more than 2^56 elements");
}

TEST_CASE("support: .npy files are read in either element order") {
  const std::string data = "\1\2\3\4\5\6";
  const auto header = [](const char* order) {
    return fmt::format("{{'descr': '|i1', 'fortran_order': {}, 'shape': (2, 3), }}\n", order);
  };
  CHECK(parseNpy(npyFile(header("False"), data)).ints() == Ints{1, 2, 3, 4, 5, 6});
  CHECK(parseNpy(npyFile(header("True"), data)).ints() == Ints{1, 3, 5, 2, 4, 6});
}

TEST_CASE("support: written .npy files are aligned and read back") {
  for (const Ints& shape : {Ints{}, Ints{3}, Ints{2, 0, 5}}) {
    const Literal tensor = Literal::ofInts(DType::Float32, shape, sequence(0, elementCount(shape)));
    const std::string bytes = formatNpy(tensor);
    CHECK((bytes.size() - tensor.bytes().size()) % 64 == 0);
    CHECK(parseNpy(bytes) == tensor);
    for (const size_t tag : {size_t{0}, size_t{1}, kMaxNpyTag}) {
      CHECK(tagOfNpy(formatNpy(tensor, tag)) == tag);
      CHECK(parseNpy(formatNpy(tensor, tag)) == tensor);
    }
  }
}

TEST_CASE("support: a bad .npy file is refused with its cause") {
  const auto withType = [](const char* type, const std::string& data) {
    return npyFile(fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': (1,)}}", type),
                   data);
  };
  CHECK_REFUSED(parseNpy(withType("<U1", "abcd")), "'<U1' is not supported");
  CHECK_REFUSED(parseNpy(withType("<f4", "abcde")), "too long");
  CHECK_REFUSED(parseNpy("PK\3\4"), ".npz");
  const std::string whole = withType("<f4", "abcd");
  for (size_t length = 6; length < whole.size(); ++length) {
    CHECK_REFUSED(parseNpy(whole.substr(0, length)), "truncated");
  }
}

TEST_CASE("support: files are replaced all together or not at all") {
  const TemporaryDirectory folder;
  const Path first = folder.path() / "first";
  writeFile(first, "old");
  CHECK_REFUSED(replaceFiles({{first, "new"}, {folder.path() / "missing/second", "new"}}),
                "missing/second");
  CHECK(readFile(first) == "old");
  CHECK(fileCount(folder.path()) == 1);

  replaceFiles({{first, "new"}, {folder.path() / "second", "new"}});
  CHECK(readFile(first) == "new");
  CHECK(fileCount(folder.path()) == 2);
}

TEST_CASE("support: parallel jobs each run once, and pass on their errors") {
  std::atomic<size_t> sum = 0;
  parallelFor(100, [&](size_t i) { sum += i; });
  CHECK(sum == 4950);
  const auto failAtSeven = [](size_t i) {
    if (i == 7) fail("job {}", i);
  };
  CHECK_REFUSED(parallelFor(100, failAtSeven), "job 7");
}

}  // namespace
}  // namespace pirc
