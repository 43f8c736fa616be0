#include "inputs.h"

#include <cmath>

#include "support/error.h"
#include "support/npy.h"
#include "support/text.h"

namespace pirc::cli {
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

std::pair<std::string, std::string> nameAndValue(const std::string& flag) {
  const size_t equals = flag.find('=');
  if (equals == std::string::npos || equals == 0 || equals + 1 == flag.size()) {
    throw UsageError(fmt::format("--input '{}': expected NAME=FILE.npy", flag));
  }
  return {flag.substr(0, equals), flag.substr(equals + 1)};
}

Literal readTensorFile(const Path& file, FileRoles& files) {
  files.reads(file);
  const std::string bytes = readFile(file);
  return withErrorContext([&] { return file.string(); }, [&] { return parseNpy(bytes); });
}

void addInput(NamedInputs& inputs, const std::string& name, Literal tensor) {
  if (!inputs.emplace(name, std::move(tensor)).second) {
    throw UsageError(fmt::format("the input {} is given twice", inQuotes(name)));
  }
}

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

}  // namespace pirc::cli
