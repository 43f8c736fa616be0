// Random expressions as plain trees, with an evaluator that shares nothing with the library.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "helpers.h"

namespace pirc::symbolic_test {

// The standard distributions differ between libraries, so these draw from the engine directly.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_()) % (high - low + 1);
  }
  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[between(0, std::ssize(options) - 1)];
  }

 private:
  std::mt19937 engine_;
};

struct Variable {
  std::string name;
  Range range;
  Congruence congruence;

  DimExpr symbol() const { return DimExpr::symbol(name, range, congruence); }
};

struct Formula {
  enum class Op { Number, Name, Add, Sub, Mul, Div, Mod, Min, Max, Broadcast, Ceil, Trunc };
  Op op = Op::Number;
  int64_t number = 0;
  Variable variable;
  std::vector<Formula> operands;

  static Formula of(int64_t number) { return {Op::Number, number, {}, {}}; }
  static Formula of(const Variable& variable) { return {Op::Name, 0, variable, {}}; }
  static Formula of(Op op, const Formula& a, const Formula& b) { return {op, 0, {}, {a, b}}; }

  std::string text() const;
  // Nothing where it is undefined, or grows too large to trust.
  std::optional<int64_t> valueAt(const Point& point) const;
  // Throws an InputError if a divisor turns out to be the constant 0.
  DimExpr built() const;
};

std::vector<Variable> randomVariables(Random& random);
Point randomPoint(Random& random, const std::vector<Variable>& variables);
// Linear formulas multiply and divide by constants only.
Formula randomFormula(Random& random, const std::vector<Variable>& variables, int depth,
                      bool linear);

}  // namespace pirc::symbolic_test
