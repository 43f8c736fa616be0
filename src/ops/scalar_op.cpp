#include "ops/scalar_op.h"

#include <array>
#include <cmath>

namespace pirc {
namespace {

constexpr int kCallCost = 256;

constexpr ScalarOpInfo ofFloat(std::string_view name, int cost, double (*function)(double)) {
  return {name, 1, ScalarOpInfo::Domain::Floats, false, cost, function};
}

constexpr ScalarOpInfo ofTwoFloats(std::string_view name, int cost,
                                   double (*function)(double, double)) {
  return {name, 2, ScalarOpInfo::Domain::Floats, false, cost, nullptr, function};
}

}  // namespace

const ScalarOpInfo& infoOf(ScalarOp op) {
  using enum ScalarOpInfo::Domain;
  static constexpr std::array<ScalarOpInfo, kScalarOpCount> kInfos = {{
      {"add", 2, Numbers, false, 1},
      {"sub", 2, Numbers, false, 1},
      {"mul", 2, Numbers, false, 1},
      {"div", 2, Numbers, false, 8},
      {"floor_div", 2, Integers, false, 8},
      {"max", 2, Any, false, 1},
      {"min", 2, Any, false, 1},
      {"equal", 2, Any, true, 1},
      {"not_equal", 2, Any, true, 1},
      {"less", 2, Any, true, 1},
      {"less_equal", 2, Any, true, 1},
      {"and", 2, Bits, false, 1},
      {"or", 2, Bits, false, 1},
      {"xor", 2, Bits, false, 1},
      {"shift_left", 2, Integers, false, 2},
      {"shift_right", 2, Integers, false, 2},
      {"select", 3, Any, false, 1},
      {"checked", 2, Any, false, 2},
      {"cast", 1, Any, false, 1},
      {"bitcast", 1, Numbers, false, 0},
      {"quantize", 1, Floats, false, 4},
      {"copy", 1, Any, false, 0},
      {"abs", 1, Numbers, false, 1},
      ofFloat("floor", 2, std::floor),
      ofFloat("rint", 2, std::rint),
      ofFloat("sqrt", 8, std::sqrt),
      ofFloat("exp", 16, std::exp),
      ofFloat("log", 24, std::log),
      ofFloat("tanh", 24, std::tanh),
      ofFloat("erf", 20, std::erf),
      ofFloat("acos", 24, std::acos),
      ofFloat("acosh", 56, std::acosh),
      ofFloat("asin", 24, std::asin),
      ofFloat("asinh", 64, std::asinh),
      ofFloat("atan", 24, std::atan),
      ofTwoFloats("atan2", 36, std::atan2),
      ofFloat("atanh", 48, std::atanh),
      ofFloat("cos", 20, std::cos),
      ofFloat("cosh", 24, std::cosh),
      ofFloat("expm1", 20, std::expm1),
      ofTwoFloats("fmod", 24, std::fmod),
      ofFloat("lgamma", kCallCost, std::lgamma),
      ofFloat("log1p", 36, std::log1p),
      ofTwoFloats("pow", 96, std::pow),
      ofFloat("sin", 20, std::sin),
      ofFloat("sinh", 32, std::sinh),
      ofFloat("tan", 32, std::tan),
      {"mul_add", 3, Numbers, false, 1},
  }};
  return kInfos.at(static_cast<size_t>(op));
}

}  // namespace pirc
