#include "support/conversion.h"

#include <cmath>
#include <functional>

#include "support/error.h"
#include "support/text.h"

namespace pirc {
namespace {

std::string indexText(int64_t position, const Ints& shape) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return listText(index);
}

template <typename Number, typename Fits>
void checkFit(const std::vector<Number>& given, const std::vector<Number>& kept,
              const Literal& converted, Fits fits) {
  const auto misfit = std::ranges::mismatch(given, kept, fits).in1;
  if (misfit == given.end()) return;
  fail("the value {} at {} does not fit {}, which the model takes", *misfit,
       indexText(misfit - given.begin(), converted.shape()), nameOf(converted.dtype()));
}

}  // namespace

Literal convertedTo(DType dtype, const Literal& tensor) {
  if (dtype == tensor.dtype()) return tensor;
  if (isFloat(dtype) && isFloat(tensor.dtype())) {
    const std::vector<double> given = tensor.reals();
    Literal rounded = Literal::ofReals(dtype, tensor.shape(), given);
    checkFit(given, rounded.reals(), rounded,
             [](double before, double after) { return std::isinf(before) == std::isinf(after); });
    return rounded;
  }
  if (isInteger(dtype) && isInteger(tensor.dtype())) {
    const Ints given = tensor.ints();
    Literal narrowed = Literal::ofInts(dtype, tensor.shape(), given);
    checkFit(given, narrowed.ints(), narrowed, std::equal_to());
    return narrowed;
  }
  return tensor;
}

}  // namespace pirc
