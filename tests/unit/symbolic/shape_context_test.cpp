#include "symbolic/shape_context.h"

#include <cmath>

#include "helpers.h"

namespace pirc::symbolic_test {
namespace {

// A context with the inputs N, M, K, H and W, which takes and gives text.
struct Model {
  ShapeContext context;

  Model() {
    for (const char* name : {"N", "M", "K", "H", "W"}) context.declare(name, SymbolOrigin::Input);
  }

  SymbolResolver names() const {
    return [this](std::string_view name) { return context.find(name)->symbol; };
  }
  DimExpr size(std::string_view text) const { return parseDimExpr(text, names()); }
  bool require(std::string_view text) {
    return context.require(parseCondition(text, names()), text);
  }
  bool proves(std::string_view text) const { return context.proves(parseCondition(text, names())); }
  std::string simple(std::string_view text) const { return context.simplify(size(text)).str(); }
  std::string rules() const { return listed(context.rules()); }

  static std::string listed(const std::vector<Rule>& rules) {
    std::string text;
    for (const Rule& rule : rules) text += (text.empty() ? "" : "; ") + rule.condition.str();
    return text;
  }

  // The top-down path of a feature pyramid: upsample by 2 and add, three times.
  std::string pyramid() {
    const DimExpr height = context.simplify(size("H"));
    DimExpr level = ceilDiv(height, 32);
    for (const int stride : {16, 8, 4}) {
      level = context.broadcast(ceilDiv(height, stride), 2 * level, "add").value();
    }
    return level.str();
  }
};

std::string rulesAfter(const std::vector<const char*>& conditions) {
  Model model;
  for (const char* condition : conditions) REQUIRE(model.require(condition));
  return model.rules();
}

TEST_CASE_FIXTURE(Model, "symbolic: a text detector's rule fits on two lines") {
  REQUIRE(require("(H + 1) // 2 >= 1"));
  CHECK(pyramid() == "8 * ((H + 31) // 32)");
  CHECK(rules() == "H >= 1; H <= 4 or H % 32 == 0 or H % 32 >= 29");
  CHECK(context.rules()[0].source == "(H + 1) // 2 >= 1");
  CHECK(context.rules()[1].source == "add");
  const int version = context.version();
  CHECK(pyramid() == "8 * ((H + 31) // 32)");
  CHECK(context.version() == version);
  CHECK(proves("H % 32 != 16"));
  CHECK(!require("H == 48"));
}

TEST_CASE_FIXTURE(Model, "symbolic: an assumed multiple proves the detector's broadcasts") {
  REQUIRE(require("H % 32 == 0"));
  REQUIRE(require("H >= 1"));
  CHECK(pyramid() == "H // 4");
  CHECK(rules() == "H >= 32; H % 32 == 0");
  CHECK(context.rules()[0].source == "H >= 1");
  CHECK(context.rules()[1].source == "H % 32 == 0");
}

TEST_CASE_FIXTURE(Model, "symbolic: a tensor broadcasts with its own tail only if it is short") {
  const DimExpr result = context.broadcast(size("N"), size("max(N - 1, 0)"), "add").value();
  CHECK(rules() == "N <= 2");
  CHECK(evaluate(result, at({{"N", 0}})) == 0);
  CHECK(evaluate(result, at({{"N", 1}})) == 0);
  CHECK(evaluate(result, at({{"N", 2}})) == 2);
}

TEST_CASE_FIXTURE(Model, "symbolic: an undecided broadcast is one rule") {
  const DimExpr both = context.broadcast(size("N"), size("M"), "add").value();
  CHECK(context.broadcast(size("M"), both, "multiply") == both);
  CHECK(rules() == "N == M or N == 1 or M == 1");
  SUBCASE("until an equation settles it") {
    REQUIRE(require("M == N"));
    CHECK(context.simplify(both) == size("N"));
    CHECK(rules() == "M == N");
  }
  SUBCASE("until one side is fixed") {
    REQUIRE(require("M == 5"));
    CHECK(context.simplify(both) == 5);
    CHECK(rules() == "N == 1 or N == 5; M == 5");
  }
  SUBCASE("until neither side can be 1") {
    REQUIRE(require("M >= 2 and N >= 2"));
    CHECK(simple("M") == "N");
  }
  CHECK(!context.broadcast(3, 4, "add"));
  CHECK(!context.broadcast(size("2 * K"), 3, "add"));
}

TEST_CASE_FIXTURE(Model, "symbolic: equations eliminate the later symbol") {
  REQUIRE(require("M >= 3 and M % 2 == 0"));
  REQUIRE(require("N == M"));
  CHECK(simple("M") == "N");
  CHECK(context.simplify(size("M")).range().min == 4);
  REQUIRE(require("W == 2 * H + K"));
  CHECK(simple("W - K") == "2 * H");
  REQUIRE(require("N == 8"));
  CHECK(simple("M") == "8");
  CHECK(context.rulesAbout(equal(size("W"), 1)).size() == 1);
}

TEST_CASE_FIXTURE(Model, "symbolic: an input is never put in terms of data") {
  context.declare("D", SymbolOrigin::Data);
  context.declare("late", SymbolOrigin::Input);
  REQUIRE(require("N == 2 * D and late == D"));
  CHECK(simple("D") == "N // 2");
  CHECK(simple("late") == "N // 2");
  context.declare("E", SymbolOrigin::Data);
  REQUIRE(require("H // 3 == 2 * E"));
  CHECK(simple("H // 3") == "H // 3");
}

TEST_CASE("symbolic: the sides of an equation become one node") {
  const std::vector<std::pair<const char*, const char*>> equations{
      {"(H + 15) // 16", "2 * ((H + 31) // 32)"},
      {"(H + 1) // 2", "(W + 1) // 2"},
      {"512 * (H // 32) * (W // 32)", "25088"},
      {"N * M", "K * H"},
      {"max(H // 2, 1)", "W // 3 + 1"},
      {"H // 4", "56"},
      {"H", "2 * (H // 2)"},
      {"H", "4 * ((H + 3) // 4)"},
      {"2 * N", "3 * M"},
      {"min(N, 10)", "N"},
      {"broadcast(N, M)", "K"}};
  for (const auto& equation : equations) {
    Model model;
    const std::string text = fmt::format("{} == {}", equation.first, equation.second);
    INFO(text);
    REQUIRE(model.require(text));
    CHECK(model.simple(equation.first) == model.simple(equation.second));
    REQUIRE(model.require("H >= 7 and N >= 2"));
    CHECK(model.simple(equation.first) == model.simple(equation.second));
    const int version = model.context.version();
    REQUIRE(model.require(fmt::format("{} == {}", equation.second, equation.first)));
    CHECK(model.context.version() == version);
  }
}

TEST_CASE_FIXTURE(Model, "symbolic: a U-Net's skip connections ask for a multiple") {
  REQUIRE(require("H // 4 == 2 * (H // 8)"));
  REQUIRE(require("H // 2 == 4 * (H // 8)"));
  REQUIRE(require("H == 8 * (H // 8)"));
  CHECK(rules() == "H % 8 == 0");
}

TEST_CASE_FIXTURE(Model, "symbolic: an inequality between symbols decides min and max") {
  REQUIRE(require("N <= M"));
  CHECK(simple("min(N, M)") == "N");
  CHECK(simple("max(N, M + 1)") == "M + 1");
  CHECK(!require("N > M"));
  const int version = context.version();
  CHECK(require("N <= M + 2"));
  CHECK(context.version() == version);
  CHECK(rules() == "N <= M");
}

TEST_CASE("symbolic: the conditions on one symbol are joined") {
  CHECK(rulesAfter({"H >= 3", "H - 2 >= 5", "H // 2 <= 50"}) == "H >= 7; H <= 101");
  CHECK(rulesAfter({"H % 4 == 0", "H % 6 == 0"}) == "H % 12 == 0");
  CHECK(rulesAfter({"H % 32 == 0", "H != 64"}) == "H % 32 == 0; H != 64");
  CHECK(rulesAfter({"H % 3 == 0 or H % 3 == 2"}) == "H % 3 != 1");
  CHECK(rulesAfter({"H % 8 == 0 or H >= 1000"}) == "H >= 1000 or H % 8 == 0");
  CHECK(rulesAfter({"H in (224, 448, 640)", "H > 300"}) == "H == 448 or H == 640");
  CHECK(rulesAfter({"N >= 1", "15 % N == 0"}) == "N == 1 or N == 3 or N == 5 or N == 15");
  CHECK(rulesAfter({"H // 100000 >= 3"}) == "H >= 300000");
  CHECK(rulesAfter({"H % 65536 == 0"}) == "H % 65536 == 0");
  CHECK(rulesAfter({"N * N <= 100"}) == "N * N <= 100");
  CHECK(rulesAfter({"N * H * W >= 1"}) == "N >= 1; H >= 1; W >= 1");
  CHECK(rulesAfter({"N == 0 or 12 % N == 5", "N == 0"}) == "N == 0");
  CHECK(rulesAfter({"H >= 0", "H // 2 <= H"}).empty());
}

TEST_CASE_FIXTURE(Model, "symbolic: a contradiction records nothing") {
  REQUIRE(require("H % 4 == 0"));
  const int version = context.version();
  CHECK(!require("W == 3 and H % 2 == 1"));
  CHECK(!require("N + 1 <= 0"));
  CHECK(context.version() == version);
  CHECK(simple("W") == "W");
  CHECK(rules() == "H % 4 == 0");
}

TEST_CASE_FIXTURE(Model, "symbolic: symbols are matched by name") {
  CHECK(context.declare("H", SymbolOrigin::Data, {5, 6}) == size("H"));
  CHECK(context.freshName("S") == "S0");
  CHECK(context.simplify(context.declare("S0", SymbolOrigin::Unknown, {3, 3})) == 3);
  CHECK(context.freshName("S") == "S1");
  REQUIRE(require("H >= 2"));
  const DimExpr older = context.simplify(size("H"));
  REQUIRE(require("H == 9"));
  CHECK(context.simplify(older + DimExpr::symbol("i")).str() == "i + 9");
}

TEST_CASE_FIXTURE(Model, "symbolic: a scale gives a formula where float32 is exact") {
  for (const float scale : {2.0F, 3.0F, 0.5F, 1.5F, 0.375F, 1024.0F}) {
    const DimExpr formula = context.scaled(size("H"), scale);
    for (const int64_t height : {0, 1, 7, 1001, 5'592'405}) {
      CHECK(evaluate(formula, at({{"H", height}})) ==
            static_cast<int64_t>(static_cast<float>(height) * scale));
    }
  }
  CHECK(rules().empty());
  CHECK(listed(context.exactnessLimits()) == "H <= 5592405");
  CHECK(context.scaled(10, 0.7F) == 7);
  CHECK(context.scaled(90, 0.7F) == 63);
  CHECK(context.scaled(90, 0.7) == 62);
  CHECK_THROWS_AS(context.scaled(size("H"), NAN), InputError);
  CHECK_THROWS_AS(context.scaled(size("H"), -2.0), InputError);
}

TEST_CASE_FIXTURE(Model, "symbolic: any other scale gives one derived symbol") {
  const DimExpr derived = context.scaled(size("H"), 1.3F);
  CHECK(context.find(derived.name())->origin == SymbolOrigin::Derived);
  CHECK(context.scaled(size("H"), 1.7F) != derived);
  CHECK(context.scaled(size("H"), double{1.3F}) != derived);
  REQUIRE(require("H >= 8 and W == H"));
  CHECK(context.scaled(size("W"), 1.3F).name() == derived.name());
}

}  // namespace
}  // namespace pirc::symbolic_test
