// Z3 proves, for all values of the symbols, that random formulas equal their normal forms.
#include <z3.h>

#include "formula.h"

namespace pirc::symbolic_test {
namespace {

// Python's operations, in terms of SMT-LIB's, whose `div` floors only for a positive divisor.
constexpr const char* kDefinitions = R"(
(define-fun floordiv ((a Int) (b Int)) Int (ite (> b 0) (div a b) (div (- a) (- b))))
(define-fun floormod ((a Int) (b Int)) Int (- a (* b (floordiv a b))))
(define-fun ceildiv ((a Int) (b Int)) Int (- (floordiv (- a) b)))
(define-fun truncdiv ((a Int) (b Int)) Int (ite (>= a 0) (floordiv a b) (ceildiv a b)))
(define-fun least ((a Int) (b Int)) Int (ite (< a b) a b))
(define-fun greatest ((a Int) (b Int)) Int (ite (< a b) b a))
(define-fun broadcast ((a Int) (b Int)) Int (ite (= a 1) b a))
)";

std::string literal(int64_t value) {
  const std::string digits = std::to_string(value);
  return value < 0 ? fmt::format("(- {})", digits.substr(1)) : digits;
}

std::string smt(DimExpr expr) {
  using enum DimExpr::Kind;
  if (expr.kind() == Constant) return literal(*expr.constant());
  if (expr.kind() == Symbol) return expr.name();
  const std::map<DimExpr::Kind, const char*> names{
      {Add, "+"},     {Mul, "*"},        {FloorDiv, "floordiv"},  {Mod, "floormod"},
      {Min, "least"}, {Max, "greatest"}, {Broadcast, "broadcast"}};
  std::string text = smt(expr.operands()[0]);
  for (const DimExpr next : expr.operands().subspan(1)) {
    text = fmt::format("({} {} {})", names.at(expr.kind()), text, smt(next));
  }
  return text;
}

// Adds to `script` that the formula is defined.
std::string smt(const Formula& formula, std::string& script) {
  using enum Formula::Op;
  if (formula.op == Number) return literal(formula.number);
  if (formula.op == Name) return formula.variable.name;
  const std::string a = smt(formula.operands[0], script);
  const std::string b = smt(formula.operands[1], script);
  if (formula.op == Broadcast) {
    script += fmt::format("(assert (or (= {0} {1}) (= {0} 1) (= {1} 1)))", a, b);
  }
  const std::map<Formula::Op, const char*> names{{Add, "+"},          {Sub, "-"},
                                                 {Mul, "*"},          {Div, "floordiv"},
                                                 {Mod, "floormod"},   {Min, "least"},
                                                 {Max, "greatest"},   {Ceil, "ceildiv"},
                                                 {Trunc, "truncdiv"}, {Broadcast, "broadcast"}};
  return fmt::format("({} {} {})", names.at(formula.op), a, b);
}

std::string bounded(const std::string& term, Range range, Congruence congruence) {
  std::string text =
      congruence.modulus == 0
          ? fmt::format("(= {} {})", term, literal(congruence.remainder))
          : fmt::format("(= (mod {} {}) {})", term, congruence.modulus, congruence.remainder);
  if (range.min != Range::kNoMin) text += fmt::format(" (>= {} {})", term, literal(range.min));
  if (range.max != Range::kNoMax) text += fmt::format(" (<= {} {})", term, literal(range.max));
  return fmt::format("(and true {})", text);
}

class Solver {
 public:
  Solver() {
    Z3_config config = Z3_mk_config();
    context_ = Z3_mk_context(config);
    Z3_del_config(config);
    // A limit on work, not on time, so that a busy machine gets the same answers.
    run(fmt::format("(set-option :rlimit 100000){}", kDefinitions));
  }
  Solver(const Solver&) = delete;
  Solver& operator=(const Solver&) = delete;
  ~Solver() { Z3_del_context(context_); }

  // "unsat" if `expr` and its bounds are right wherever the formula is defined.
  std::string findDifference(const std::vector<Variable>& variables, const Formula& formula,
                             DimExpr expr) {
    std::string script;
    for (const auto& [name, range, congruence] : variables) {
      script +=
          fmt::format("(declare-const {} Int)(assert {})", name, bounded(name, range, congruence));
    }
    const std::string original = smt(formula, script);
    return run(fmt::format("(push){}(assert (not (and (= {} {}) {})))(check-sat)(pop)", script,
                           original, smt(expr),
                           bounded(original, expr.range(), expr.congruence())));
  }

 private:
  std::string run(const std::string& script) {
    const std::string answer = Z3_eval_smtlib2_string(context_, script.c_str());
    return answer.substr(0, answer.find('\n'));
  }

  Z3_context context_ = nullptr;
};

TEST_CASE("symbolic: Z3 proves random rewrites") {
  constexpr unsigned kInstances = 400;
  Solver solver;
  unsigned proved = 0;
  for (unsigned seed = 0; seed < kInstances; ++seed) {
    Random random(seed);
    const std::vector<Variable> variables = randomVariables(random);
    const Formula formula = randomFormula(random, variables, 3, true);
    INFO("seed ", seed, ": ", formula.text(), " became ", formula.built());
    const std::string answer = solver.findDifference(variables, formula, formula.built());
    CHECK_MESSAGE((answer == "unsat" || answer == "unknown"), answer);
    if (answer == "unsat") ++proved;
  }
  CHECK(proved >= kInstances * 9 / 10);
}

TEST_CASE("symbolic: Z3 refutes a wrong rewrite") {
  const Variable a{"a", {}, {}};
  const Formula half = Formula::of(Formula::Op::Trunc, Formula::of(a), Formula::of(2));
  CHECK(Solver().findDifference({a}, half, floorDiv(a.symbol(), 2)) == "sat");
}

}  // namespace
}  // namespace pirc::symbolic_test
