// The simplifications that kernels rely on for their index arithmetic.
#include <algorithm>
#include <array>

#include "helpers.h"

namespace pirc::symbolic_test {
namespace {

DimExpr indexOf(std::string_view text) {
  return parseDimExpr(
      text, among({DimExpr::symbol("x"), DimExpr::symbol("i"), DimExpr::symbol("n"),
                   DimExpr::symbol("j", {0, 3}), DimExpr::symbol("k", {0, 23}),
                   DimExpr::symbol("lane", {0, 7}),
                   DimExpr::symbol("q", {0, kMaxDimension}, {8, 0}), DimExpr::symbol("H"),
                   DimExpr::symbol("W"), DimExpr::symbol("A", {32, kMaxDimension}, {32, 0})}));
}

TEST_CASE("symbolic: a split index joins up again") {
  for (const char* index : {"x", "x + 5", "3 * x + i", "q + lane", "x % 480 + i", "100 - x",
                            "x // 7", "W * i + x", "4 * x + j"}) {
    for (const char* divisor :
         {"2", "24", "W", "24 * W", "H * W", "W - 2", "(W + 1) // 2", "A // 4"}) {
      for (const char* cofactor : {"1", "-3", "n", "W + 1"}) {
        const DimExpr x = indexOf(index);
        const DimExpr c = indexOf(divisor);
        const DimExpr scale = indexOf(cofactor);
        INFO(x, " by ", c, " times ", scale);
        CHECK(floorDiv(x, c) * c * scale + 7 + mod(x, c) * scale == x * scale + 7);
      }
    }
  }
}

TEST_CASE("symbolic: the digits of an index join up in any order") {
  const std::vector<std::array<const char*, 3>> splits{
      {"(x // 48) * 48", "((x // 24) % 2) * 24", "x % 24"},
      {"(x // 48) * 48", "((x % 48) // 24) * 24", "x % 48 % 24"},
      {"(x // W // H) * H * W", "((x // W) % H) * W", "x % W"},
      {"(x // (H * W)) * H * W", "((x % (H * W)) // W) * W", "x % W"},
      {"(x // (24 * W)) * 24 * W", "((x // 24) % W) * 24", "x % 24"},
      {"(x // (3 * W)) * 3 * W", "((x // W) % 3) * W", "x % W"}};
  for (const auto& digits : splits) {
    std::array order{0, 1, 2};
    do {
      CHECK(indexOf(digits[order[0]]) + indexOf(digits[order[1]]) + indexOf(digits[order[2]]) ==
            indexOf("x"));
    } while (std::ranges::next_permutation(order).found);
  }
  CHECK(indexOf("((x // 24) % 2) * 24 + x % 24").str() == "x % 48");
  CHECK(indexOf("((q + lane) // 48) * 48 + (((q + lane) // 24) % 2) * 24 + (q + lane) % 24") ==
        indexOf("q + lane"));
}

TEST_CASE("symbolic: a transposed index keeps its digits") {
  CHECK(indexOf("6 * (k % 4) + k // 4").range() == Range{0, 23});
}

TEST_CASE("symbolic: vector lanes stay out of divisions") {
  const DimExpr lane = indexOf("lane");
  for (const char* base : {"q", "8 * x", "q + 16 * i", "24 * W * i + q"}) {
    const DimExpr index = indexOf(base) + lane;
    CHECK(!floorDiv(index, 48).dependsOn(lane));
    CHECK(!floorDiv(index, indexOf("24 * W")).dependsOn(lane));
    CHECK(!floorDiv(index, indexOf("A // 4")).dependsOn(lane));
    for (const char* divisor : {"24", "24 * W"}) {
      const auto linear = linearIn(mod(index, indexOf(divisor)), lane);
      REQUIRE(linear);
      CHECK(linear->coefficient == 1);
    }
  }
  CHECK(indexOf("(q + lane) // 48").str() == "q // 48");
  CHECK(indexOf("(q + lane) % 24").str() == "lane + q % 24");
}

TEST_CASE("symbolic: ranges settle divisions") {
  CHECK(indexOf("(4 * i + j) // 4") == indexOf("i"));
  CHECK(indexOf("(4 * i + j) % 4") == indexOf("j"));
  CHECK(indexOf("k % 24") == indexOf("k"));
  CHECK(indexOf("k // 24") == 0);
  CHECK(indexOf("k % A") == indexOf("k"));
  CHECK(indexOf("(x % W) // W") == 0);
  CHECK(indexOf("x % W % W") == indexOf("x % W"));
  CHECK(indexOf("(i * W + x) // W").str() == "i + x // W");
  CHECK(indexOf("(i * (W - 2) + x) // (W - 2)").str() == "i + x // (W - 2)");
  CHECK(indexOf("(24 * W * i + 24 * x + k) // 24").str() == "W * i + x");
  CHECK(indexOf("(W * x) // (W * H)").str() == "x // H");
}

TEST_CASE("symbolic: linear forms") {
  const auto linear = linearIn(indexOf("3 * W * i + i + x // 2"), indexOf("i"));
  REQUIRE(linear);
  CHECK(linear->coefficient == indexOf("3 * W + 1"));
  CHECK(linear->rest == indexOf("x // 2"));
  CHECK(linearIn(indexOf("W"), indexOf("i"))->coefficient == 0);
  CHECK(linearIn(indexOf("q * (A // 32) + 1"), indexOf("q"))->coefficient == indexOf("A // 32"));
  CHECK(linearIn(indexOf("q * (A // 32) + 1"), indexOf("A")) == std::nullopt);
  CHECK(!linearIn(indexOf("i * i"), indexOf("i")));
  CHECK(!linearIn(indexOf("i + i // 2"), indexOf("i")));
  CHECK(!linearIn(indexOf("q // 2"), indexOf("q")));
}

}  // namespace
}  // namespace pirc::symbolic_test
