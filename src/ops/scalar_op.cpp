#include "ops/scalar_op.h"

#include <array>

namespace pirc {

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
      {"and", 2, Bools, false, 1},
      {"or", 2, Bools, false, 1},
      {"select", 3, Any, false, 1},
      {"cast", 1, Any, false, 1},
      {"copy", 1, Any, false, 0},
      {"abs", 1, Numbers, false, 1},
      {"sqrt", 1, Floats, false, 8},
      {"exp", 1, Floats, false, 16},
      {"log", 1, Floats, false, 24},
      {"tanh", 1, Floats, false, 32},
      {"erf", 1, Floats, false, 32},
      {"mul_add", 3, Numbers, false, 1},
  }};
  return kInfos.at(static_cast<size_t>(op));
}

}  // namespace pirc
