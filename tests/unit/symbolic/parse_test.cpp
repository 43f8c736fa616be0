#include "helpers.h"

namespace pirc::symbolic_test {
namespace {

SymbolResolver sizes() { return among({DimExpr::symbol("H"), DimExpr::symbol("W")}); }
DimExpr number(std::string_view text) { return parseDimExpr(text, sizes()); }
Condition condition(std::string_view text) { return parseCondition(text, sizes()); }

TEST_CASE("symbolic: parsing follows Python's precedence") {
  CHECK(number("2 + 3 * 4") == 14);
  CHECK(number("10 - 3 - 2") == 5);
  CHECK(number("-7 // 2") == -4);
  CHECK(number("-(7 // 2)") == -3);
  CHECK(number("2 * 7 // 4 % 2") == 1);
  CHECK(number("7 % -4") == -1);
  CHECK(number(" - -+3\t") == 3);
  CHECK(number("max(1, min(9, 4, 6), 2,)") == 4);
  CHECK(number("-9223372036854775808") == Range::kNoMin);
}

TEST_CASE("symbolic: conditions parse to plain comparisons") {
  CHECK(condition("H<=4 or H%32==0").str() == "H <= 4 or H % 32 == 0");
  CHECK(condition("1 < H < 9").str() == "1 <= H - 1 and H <= 8");
  CHECK(condition("H > W").str() == "H >= W + 1");
  CHECK(condition("H == 1 or H == 2 and W != 3").str() == "H == 1 or (H == 2 and W != 3)");
  CHECK(condition("(H == 1 or H == 2) and (W + 1) // 2 >= 3").str() ==
        "(H == 1 or H == 2) and (W + 1) // 2 >= 3");
  CHECK(condition("not H == 1 and W == 1").str() == "H != 1 and W == 1");
  CHECK(condition("not (H <= 1 and W == 1)").str() == "H >= 2 or W != 1");
  CHECK(condition("H in (32, 64)").str() == "H == 32 or H == 64");
  CHECK(condition("H not in [1, W]").str() == "H != 1 and H != W");
  CHECK(condition("True") == allOf({}));
  CHECK(condition("H in ()").str() == "False");
}

TEST_CASE("symbolic: near misses get advice") {
  CHECK_THROWS_WITH_AS(number("H / 2"),
                       "in `H / 2`: `/` at column 3: sizes are integers, so divide with `//`",
                       InputError);
  const std::vector<std::pair<std::string, const char*>> mistakes{
      {"H = 2", "compare with `==`"},
      {"H == 2 && W == 2", "write `and`"},
      {"H == 2 || W == 2", "write `or`"},
      {"H * 1.5 == 3", "only whole numbers"},
      {"H ** 2 == 4", "as a product"},
      {"H % 32", "`H % 32` is a size"},
      {"(H == 1) + 1 == 2", "`H == 1` is a condition"},
      {"(H == 1", "expected `)`, but the text ends"},
      {"", "the text ends"},
      {"H == 2W", "found `2W`"},
      {"H ≥ 2", "found `≥`"},
      {"ceil(H) == 1", "`ceil` is no function"},
      {"min(H) == 1", "two or more arguments"},
      {"Q == 1", "in `Q == 1`: no symbol is named Q"},
      {"H == 9223372036854775808", "does not fit in 64 bits"},
      {std::string(100'000, '('), "more than 200 levels"},
      {std::string(100'000, '-'), "more than 200 levels"}};
  for (const auto& mistake : mistakes) {
    CHECK_THROWS_WITH_AS(condition(mistake.first), doctest::Contains(mistake.second), InputError);
  }
  CHECK(number(std::string(200, '(') + "1" + std::string(200, ')')) == 1);
}

TEST_CASE("symbolic: names are Python identifiers") {
  for (const char* name : {"H", "_x", "batch_size", "S0", "minimum"}) CHECK(isSymbolName(name));
  for (const char* name : {"", "0x", "a-b", "in", "min", "lambda", "é"}) CHECK(!isSymbolName(name));
}

TEST_CASE("symbolic: conditions are evaluated lazily and decided by ranges") {
  CHECK(evaluate(condition("W == 0 or H % W == 0"), at({{"H", 3}, {"W", 0}})));
  CHECK(!evaluate(condition("W != 0 and H % W == 0"), at({{"H", 3}, {"W", 0}})));
  CHECK(decide(condition("H // 2 <= H")) == true);
  CHECK(decide(condition("2 * H == 2 * W + 1")) == false);
  CHECK(decide(condition("H == W or H >= 0")) == true);
  CHECK(decide(condition("H == W and H >= 0")) == std::nullopt);
  CHECK(symbolsOf(condition("W == 1 or H + W == 2")) == Dims{number("H"), number("W")});
}

}  // namespace
}  // namespace pirc::symbolic_test
