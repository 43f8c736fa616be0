#include "ops/paddle/stored_values.h"

#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {

Tensor storedValues(const Call& call, DType dtype) {
  const Ints shape = call.ints("shape");
  for (const std::string_view name : {"values", "fp16_values", "fp32_values", "fp64_values",
                                      "int32_values", "int64_values", "bool_values"}) {
    const std::vector<double> values = call.reals(name);
    if (std::ssize(values) != elementCount(shape)) continue;
    return prim::constant(call.builder(), dtype == DType::Int64
                                              ? Literal::ofInts(dtype, shape, call.ints(name))
                                              : Literal::ofReals(dtype, shape, values));
  }
  fail("the values do not fill the shape {}", listText(shape));
}

Tensor scalarOrText(const Call& call, std::string_view name, std::string_view textName,
                    DType dtype) {
  const std::string text = call.text(textName);
  if (call.isOperand(name) || text.empty()) return call.scalar(name, dtype);
  if (const std::optional<int64_t> integer = toNumber<int64_t>(text); integer && !isFloat(dtype)) {
    return prim::dims(call.builder(), dtype, {}, {*integer});
  }
  const std::optional<double> real = toNumber<double>(text);
  if (!real) fail("{} {} is not a number", textName, inQuotes(text));
  return prim::scalar(call.builder(), dtype, *real);
}

}  // namespace pirc::paddle
