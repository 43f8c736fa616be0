#include <thread>

#include "helpers.h"

namespace pirc::symbolic_test {
namespace {

DimExpr positive(std::string_view name, Congruence congruence = {}) {
  return DimExpr::symbol(name, {1, kMaxDimension}, congruence);
}

DimExpr convolved(DimExpr extent, int times) {
  for (; times > 0; --times) extent = floorDiv(extent + 2 - 3, 2) + 1;
  return extent;
}

DimExpr pooled(DimExpr extent) { return truncDiv(extent - 2, 2) + 1; }

// H, W >= 1; N, M >= 0; A, B are multiples of 32; `x` is any integer.
DimExpr read(std::string_view text) {
  return parseDimExpr(
      text, among({positive("H"), positive("W"), DimExpr::symbol("N"), DimExpr::symbol("M"),
                   positive("A", {32, 0}), positive("B", {32, 0}), DimExpr::symbol("x", {})}));
}

std::string normal(std::string_view text) { return read(text).str(); }

TEST_CASE("symbolic: equal polynomials are one node") {
  CHECK(read("(H + 1) * (W - 1)") == read("W * H - 1 + W - H"));
  CHECK(read("H + W - H") == positive("W"));
  CHECK(read("H - H") == 0);
  CHECK(positive("H") != DimExpr::symbol("H"));
  CHECK(DimExpr::symbol("one", {1, 1}) == 1);
}

TEST_CASE("symbolic: constants divide as in Python") {
  CHECK(floorDiv(-7, 2) == -4);
  CHECK(floorDiv(7, -2) == -4);
  CHECK(mod(-7, 2) == 1);
  CHECK(mod(7, -2) == -1);
  CHECK(truncDiv(-7, 2) == -3);
  CHECK(ceilDiv(7, 2) == 4);
}

TEST_CASE("symbolic: strided convolutions collapse") {
  CHECK(convolved(positive("H"), 1).str() == "(H + 1) // 2");
  CHECK(convolved(positive("H"), 5).str() == "(H + 31) // 32");
  CHECK((2 * convolved(positive("H"), 5)).str() == "2 * ((H + 31) // 32)");
  CHECK(convolved(positive("H", {32, 0}), 5).str() == "H // 32");
  CHECK((8 * convolved(positive("H", {32, 0}), 5)).str() == "H // 4");
  CHECK(32 * convolved(positive("H", {32, 0}), 5) == positive("H", {32, 0}));
  CHECK(16 * (convolved(positive("H", {16, 1}), 4) - 1) + 1 == positive("H", {16, 1}));
  CHECK(evaluate(convolved(DimExpr::symbol("x", {}), 70), at({{"x", 5}})) == 1);
}

TEST_CASE("symbolic: expressions print as people write them") {
  for (const char* text : {"H - 2", "3 - H", "(H - 1) // 2", "H // 2 - 1", "max(N - 1, 0)", "-H",
                           "-(H // 2)", "H * W + 2 * H + 1", "H // (2 * W)", "broadcast(M, N)",
                           "min(H, W, 7)", "A // 64", "3 * (A // 2)", "(H % 5) // 2"}) {
    CHECK(normal(text) == text);
  }
  CHECK(str(Dims{positive("N"), 3, read("H // 2")}) == "[N, 3, H // 2]");
}

TEST_CASE("symbolic: truncating division floors once the sign is known") {
  CHECK(pooled(positive("H")).str() == "max(H // 2, 1)");
  CHECK(pooled(pooled(pooled(positive("H")))).str() == "max(H // 8, 1)");
  const DimExpr any = DimExpr::symbol("x", {});
  const DimExpr natural = DimExpr::symbol("x");
  CHECK(substitute(truncDiv(any, 2), {{any, natural}}) == floorDiv(natural, 2));
  const DimExpr two = DimExpr::symbol("H", {2, kMaxDimension});
  CHECK(substitute(pooled(positive("H")), {{positive("H"), two}}).str() == "H // 2");
}

TEST_CASE("symbolic: ranges remove min and max") {
  CHECK(normal("min(N, N - 1)") == "N - 1");
  CHECK(normal("min(H // 2, H)") == "H // 2");
  CHECK(normal("min((N + 1) // 2, N)") == "(N + 1) // 2");
  CHECK(normal("max(H // 4, H // 2)") == "H // 2");
  CHECK(normal("max(H, 2 * ((H + 1) // 2))") == "2 * ((H + 1) // 2)");
  CHECK(normal("min(N, 2147483647)") == "N");
  CHECK(normal("min(N * M * H - 1, 9223372036854775807) * 0") == "0");
  CHECK(normal("min(N - 1, 9223372036854775807)") == "N - 1");
  CHECK(normal("max(N, -9223372036854775808)") == "N");
  CHECK(normal("min(N * H, N)") == "N");
  CHECK(normal("min(N, max(N - 1, 0))") == "max(N - 1, 0)");
  CHECK(normal("min(min(N, 5), 3)") == "min(N, 3)");
  CHECK(normal("max(N - 1, 0) + 1") == "max(N, 1)");
  CHECK(normal("min(x % H, H)") == "x % H");
}

TEST_CASE("symbolic: a broadcast is decided only where it must be") {
  CHECK(normal("broadcast(1, N)") == "N");
  CHECK(normal("broadcast(N, broadcast(M, N), 1)") == "broadcast(M, N)");
  CHECK(normal("broadcast(N, 2 * M)") == "2 * M");
  CHECK(normal("broadcast(N, H + 1)") == "H + 1");
  CHECK(normal("broadcast(N, 0)") == "0");
  CHECK(normal("broadcast(N, N - 1)") == "broadcast(N, N - 1)");
}

TEST_CASE("symbolic: exact division finds the size that a reshape leaves open") {
  CHECK(exactDiv(read("6 * N * (H - 2) * (W + 1)"), read("2 * (H - 2)")) ==
        read("3 * N * (W + 1)"));
  CHECK(exactDiv(read("24 * N * (A // 4) * (B // 4)"), read("24 * (B // 4)")) ==
        read("N * (A // 4)"));
  CHECK(!exactDiv(read("H * W + 1"), read("H")));
  CHECK(!exactDiv(read("3 * H"), 2));
  CHECK(!exactDiv(read("H"), 0));
  CHECK(normal("(N * M) // M") == "N");
  CHECK(normal("(N * (H - 2)) % (H - 2)") == "0");
}

TEST_CASE("symbolic: ranges and congruences follow the operations") {
  CHECK(read("(H + 31) // 32").range() == Range{1, 67108864});
  CHECK(read("x % 6").range() == Range{0, 5});
  CHECK(read("H * W * N").range() == Range{0, Range::kNoMax});
  CHECK(read("6 * H + 9 * x + 4").congruence() == Congruence{3, 1});
  CHECK(read("A // 4").congruence() == Congruence{8, 0});
  CHECK(read("A").range() == Range{32, kMaxDimension - 31});
}

TEST_CASE("symbolic: overflow, division by zero and blow-up are input errors") {
  CHECK_THROWS_AS(read("9223372036854775807 + 1"), InputError);
  CHECK_THROWS_AS(read("4294967296 * H * 4294967296"), InputError);
  CHECK_THROWS_AS(read("H // 0"), InputError);
  CHECK_THROWS_AS(read("H % (W - W)"), InputError);
  CHECK_THROWS_AS(evaluate(read("H // N"), at({{"H", 1}, {"N", 0}})), InputError);
  CHECK_THROWS_AS(evaluate(read("x * x"), at({{"x", int64_t{1} << 40U}})), InputError);

  const auto grow = [](auto step) {
    DimExpr expr = read("x");
    for (int round = 0; round < 1000; ++round) {
      expr = step(expr, positive(fmt::format("s{}", round)));
    }
  };
  const auto tooLarge = doctest::Contains("too large");
  CHECK_THROWS_WITH(grow([](DimExpr expr, DimExpr next) { return expr * (next + 1); }), tooLarge);
  CHECK_THROWS_WITH(grow([](DimExpr expr, DimExpr next) { return mod(expr, next); }), tooLarge);
  CHECK_THROWS_WITH(grow([](DimExpr expr, DimExpr) { return expr * expr; }), tooLarge);
}

TEST_CASE("symbolic: threads build the same nodes") {
  std::vector<Dims> built(4);
  {
    std::vector<std::jthread> threads;
    for (Dims& results : built) {
      threads.emplace_back([&results] {
        for (int step = 1000; step < 1300; ++step) {
          results.push_back(floorDiv(positive("threaded") * step + positive("H"), 7));
        }
      });
    }
  }
  for (const Dims& results : built) CHECK(results == built[0]);
}

}  // namespace
}  // namespace pirc::symbolic_test
