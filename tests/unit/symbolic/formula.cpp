#include "formula.h"

#include <array>
#include <cmath>

namespace pirc::symbolic_test {
namespace {

using Op = Formula::Op;

std::optional<double> apply(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Broadcast:
      if (a != b && a != 1 && b != 1) return std::nullopt;
      return a == 1 ? b : a;
    default: break;
  }
  if (b == 0) return std::nullopt;
  if (op == Op::Div) return std::floor(a / b);
  if (op == Op::Mod) return a - b * std::floor(a / b);
  if (b < 0) return std::nullopt;
  return op == Op::Ceil ? std::ceil(a / b) : std::trunc(a / b);
}

Formula randomConstant(Random& random) {
  return Formula::of(random.pick<int64_t>({2, 2, 3, 4, 4, 6, 8, 8, 12, 16, 1, -1, -2, -4}));
}

// Two digits of one index, weighted either as they were split or not quite.
Formula randomDigits(Random& random, const Formula& index, const Formula& base) {
  Formula upper = Formula::of(Op::Div, index, base);
  if (random.between(0, 1) == 0) upper = Formula::of(Op::Mod, upper, randomConstant(random));
  const Formula weight = random.between(0, 3) == 0 ? randomConstant(random) : base;
  return Formula::of(Op::Add, Formula::of(Op::Mul, upper, weight),
                     Formula::of(Op::Mod, index, base));
}

}  // namespace

std::string Formula::text() const {
  if (op == Op::Number) return std::to_string(number);
  if (op == Op::Name) {
    return fmt::format("{}[{}..{}, {} mod {}]", variable.name, variable.range.min,
                       variable.range.max, variable.congruence.remainder,
                       variable.congruence.modulus);
  }
  constexpr std::array kNames{"",    "",    "add", "sub",       "mul",  "div",
                              "mod", "min", "max", "broadcast", "ceil", "trunc"};
  return fmt::format("{}({}, {})", kNames[static_cast<size_t>(op)], operands[0].text(),
                     operands[1].text());
}

std::optional<int64_t> Formula::valueAt(const Point& point) const {
  if (op == Op::Number) return number;
  if (op == Op::Name) return point.at(variable.name);
  const auto a = operands[0].valueAt(point);
  const auto b = operands[1].valueAt(point);
  if (!a || !b) return std::nullopt;
  const auto value = apply(op, static_cast<double>(*a), static_cast<double>(*b));
  if (!value || std::abs(*value) > 1e7) return std::nullopt;
  return static_cast<int64_t>(*value);
}

DimExpr Formula::built() const {
  if (op == Op::Number) return number;
  if (op == Op::Name) return variable.symbol();
  const DimExpr a = operands[0].built();
  const DimExpr b = operands[1].built();
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return floorDiv(a, b);
    case Op::Mod: return mod(a, b);
    case Op::Min: return min(a, b);
    case Op::Max: return max(a, b);
    case Op::Broadcast: return broadcast(a, b);
    case Op::Ceil: return ceilDiv(a, b);
    default: return truncDiv(a, b);
  }
}

std::vector<Variable> randomVariables(Random& random) {
  std::vector<Variable> variables;
  for (const char* name : {"a", "b", "c"}) {
    const auto range = random.pick<Range>(
        {{0, 3}, {0, 7}, {1, 40}, {0, kMaxDimension}, {1, kMaxDimension}, {-9, 9}, {-20, -1}, {}});
    Congruence congruence;
    if (range.max > 8) {
      congruence = random.pick<Congruence>({{}, {}, {}, {2, 0}, {8, 0}, {4, 1}, {6, 5}});
    }
    variables.push_back({name, range, congruence});
  }
  return variables;
}

Point randomPoint(Random& random, const std::vector<Variable>& variables) {
  Point point;
  for (const auto& [name, range, congruence] : variables) {
    const int64_t reach = random.pick<int64_t>({8, 8, 100});
    int64_t value = 0;
    do {
      value = random.between(std::max(range.min, -reach), std::min(range.max, reach));
    } while ((value - congruence.remainder) % congruence.modulus != 0);
    point[name] = value;
  }
  return point;
}

Formula randomFormula(Random& random, const std::vector<Variable>& variables, int depth,
                      bool linear) {
  if (depth <= 0) {
    if (random.between(0, 3) == 0) return Formula::of(random.between(-3, 9));
    return Formula::of(random.pick(variables));
  }
  const auto next = [&](int levels) { return randomFormula(random, variables, levels, linear); };
  const Op op = random.pick<Op>({Op::Add, Op::Add, Op::Add, Op::Sub, Op::Sub, Op::Mul, Op::Mul,
                                 Op::Div, Op::Div, Op::Div, Op::Mod, Op::Mod, Op::Min, Op::Max,
                                 Op::Broadcast, Op::Ceil, Op::Trunc, Op::Number});
  const Formula a = next(depth - 1);
  const bool scales =
      op != Op::Add && op != Op::Sub && op != Op::Min && op != Op::Max && op != Op::Broadcast;
  Formula b = scales && (linear || random.between(0, 2) > 0)
                  ? randomConstant(random)
                  : next(static_cast<int>(random.between(0, depth - 1)));
  if (op == Op::Ceil || op == Op::Trunc) b.number = std::abs(b.number);
  return op == Op::Number ? randomDigits(random, a, b) : Formula::of(op, a, b);
}

}  // namespace pirc::symbolic_test
