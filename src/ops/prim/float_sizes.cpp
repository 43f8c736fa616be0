// Follows sizes through float32 and back, as in `int(float(height) * 1.5)`.
#include <array>
#include <cmath>

#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

// The one value that all elements have.
std::optional<double> uniformValue(const Type& type) {
  if (!type.reals || type.reals->empty()) return std::nullopt;
  const auto [low, high] = std::ranges::minmax(*type.reals);
  return low == high && std::isfinite(low) ? std::optional(low) : std::nullopt;
}

// Nothing where that would take a second rounding.
std::optional<FloatSizes> combined(ScalarOp op, FloatSizes x, double number) {
  const bool shifts = op == ScalarOp::Add || op == ScalarOp::Sub;
  if (shifts ? number == 0 : number == 1) return x;
  if (shifts || x.scale != 1 || x.divisor != 1 || number <= 0) return std::nullopt;
  if (op == ScalarOp::Mul) {
    x.scale = static_cast<float>(number);
    return x;
  }
  if (number != std::trunc(number) || number > kMaxDimension) return std::nullopt;
  x.divisor = static_cast<int64_t>(number);
  return x;
}

}  // namespace

void trackFloatSizes(ScalarOp scalarOp, const Operation& op, const ShapeRules& rules,
                     Type& result) {
  const Type& x = op.operand(0)->type;
  if (isHalf(result.dtype)) return;
  if (scalarOp == ScalarOp::Cast && isFloat(result.dtype)) {
    const auto isSize = [](DimExpr element) { return element.range().min >= 0; };
    if (x.data && !constantsOf(*x.data) && std::ranges::all_of(*x.data, isSize)) {
      result.floatSizes = {*x.data};
    }
  } else if (scalarOp == ScalarOp::Cast) {
    if (!x.floatSizes || (result.dtype != DType::Int32 && result.dtype != DType::Int64)) return;
    // A rounded quotient of two integers that float32 holds never reaches the next integer.
    result.data = mapTo(x.floatSizes->sizes, [&](DimExpr size) {
      return floorDiv(rules.context().scaled(size, x.floatSizes->scale), x.floatSizes->divisor);
    });
  } else if (result.dtype == DType::Float32 &&
             contains(std::array{ScalarOp::Add, ScalarOp::Sub, ScalarOp::Mul, ScalarOp::Div},
                      scalarOp)) {
    const Type& y = op.operand(1)->type;
    const bool commutes = scalarOp == ScalarOp::Add || scalarOp == ScalarOp::Mul;
    if (x.floatSizes && uniformValue(y)) {
      result.floatSizes = combined(scalarOp, *x.floatSizes, *uniformValue(y));
    } else if (commutes && y.floatSizes && uniformValue(x)) {
      result.floatSizes = combined(scalarOp, *y.floatSizes, *uniformValue(x));
    }
  }
}

}  // namespace pirc::prim
