#include "ops/scalar_fold.h"

#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace pirc {
namespace {

double compute(ScalarOp op, double a, double b, double c) {
  switch (op) {
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div: return a / b;
    case ScalarOp::MulAdd: return a * b + c;
    case ScalarOp::Abs: return std::fabs(a);
    default: return infoOf(op).unary != nullptr ? infoOf(op).unary(a) : infoOf(op).binary(a, b);
  }
}

int64_t compute(ScalarOp op, int64_t a, int64_t b, int64_t c) {
  // Unsigned arithmetic wraps around.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case ScalarOp::Add: return static_cast<int64_t>(x + y);
    case ScalarOp::Sub: return static_cast<int64_t>(x - y);
    case ScalarOp::Mul: return static_cast<int64_t>(x * y);
    case ScalarOp::MulAdd: return static_cast<int64_t>(x * y + static_cast<uint64_t>(c));
    case ScalarOp::Abs: return static_cast<int64_t>(a < 0 ? -x : x);
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    case ScalarOp::ShiftLeft: return y < 64 ? static_cast<int64_t>(x << y) : 0;
    case ScalarOp::ShiftRight: return a >> std::min<uint64_t>(y, 63);
    case ScalarOp::Div:
    case ScalarOp::FloorDiv:
      if (b == 0 || b == -1) return static_cast<int64_t>(x * y);
      return a / b - (op == ScalarOp::FloorDiv && a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    default: bug("not an op on integers");
  }
}

template <typename Number>
Number computeAny(ScalarOp op, Number a, Number b, Number c) {
  switch (op) {
    case ScalarOp::Max: return a < b ? b : a;
    case ScalarOp::Min: return b < a ? b : a;
    case ScalarOp::Equal: return a == b;
    case ScalarOp::NotEqual: return a != b;
    case ScalarOp::Less: return a < b;
    case ScalarOp::LessEqual: return a <= b;
    case ScalarOp::Select: return a != 0 ? b : c;
    case ScalarOp::Checked:
      if (a == 0) fail("an index is out of range");
      return b;
    case ScalarOp::Cast:
    case ScalarOp::Copy: return a;
    default: return compute(op, a, b, c);
  }
}

template <typename Number>
std::vector<Number> computeAll(ScalarOp op, std::vector<std::vector<Number>> args) {
  const std::vector<Number>& second = args[std::min<size_t>(1, args.size() - 1)];
  for (size_t i = 0; i < args[0].size(); ++i) {
    args[0][i] = computeAny(op, args[0][i], second[i], args.back()[i]);
  }
  return std::move(args[0]);
}

}  // namespace

Literal evaluateElementwise(ScalarOp op, DType result, std::span<const Literal> operands) {
  if (op == ScalarOp::Copy) return operands[0];
  const Ints& shape = operands[0].shape();
  if (op == ScalarOp::Bitcast) return {result, shape, std::string(operands[0].bytes())};
  if (op == ScalarOp::Quantize) {
    const Levels levels = levelsOf(result);
    return Literal::ofReals(result, shape, mapTo(operands[0].reals(), [&](double x) {
                              return std::fmin(std::fmax(std::rint(x), levels.lowest),
                                               levels.highest);
                            }));
  }
  // Computing float32 in double and rounding once gives float32's own + - * / and square root.
  if (isFloat(operands.back().dtype())) {
    return Literal::ofReals(result, shape,
                            computeAll(op, mapTo(operands, std::mem_fn(&Literal::reals))));
  }
  return Literal::ofInts(result, shape,
                         computeAll(op, mapTo(operands, std::mem_fn(&Literal::ints))));
}

std::optional<DimExpr> applySymbolically(ScalarOp op, DType result, std::span<const DimExpr> args) {
  if (result != DType::Int32 && result != DType::Int64) return std::nullopt;
  // Large constants are sentinels, not sizes, and are left to wrap around as numbers do.
  for (const DimExpr arg : args) {
    const int64_t value = arg.constant().value_or(0);
    if (value >= kMaxDimension || value <= -kMaxDimension) return std::nullopt;
  }
  const bool positiveDivisor = args.back().range().min > 0;
  switch (op) {
    case ScalarOp::Add: return args[0] + args[1];
    case ScalarOp::Sub: return args[0] - args[1];
    case ScalarOp::Mul: return args[0] * args[1];
    case ScalarOp::MulAdd: return args[0] * args[1] + args[2];
    case ScalarOp::Max: return max(args[0], args[1]);
    case ScalarOp::Min: return min(args[0], args[1]);
    case ScalarOp::Abs: return max(args[0], -args[0]);
    case ScalarOp::Cast:
    case ScalarOp::Copy: return args[0];
    case ScalarOp::Div:
      return positiveDivisor ? std::optional(truncDiv(args[0], args[1])) : std::nullopt;
    case ScalarOp::FloorDiv:
      return positiveDivisor ? std::optional(floorDiv(args[0], args[1])) : std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace pirc
