#include "analysis/pointwise.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "passes/generic/axes.h"
#include "passes/generic/linear_layers.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// The weights of a matmul or a dense convolution, with a row for each input and tap.
struct WeightMatrix {
  const Operation* stored;
  bool isFilter;
  int64_t rows, columns;

  static std::optional<WeightMatrix> of(const Operation& layer) {
    const bool isFilter = layer.is(kConv) && ConvGeometry::of(layer).groups == 1;
    const Type& type = layer.operand(1)->type;
    if ((!isFilter && (!layer.is(kMatmul) || type.rank() != 2)) || type.count() == 0 ||
        !typesOf(layer).isUniform()) {
      return std::nullopt;
    }
    const int64_t columns = *type.shape[isFilter ? 0 : 1].constant();
    return WeightMatrix{layer.operand(1)->definingOp(), isFilter,
                        *type.count().constant() / columns, columns};
  }

  std::vector<double> elements() const {
    const Literal& weights = constantValue(*stored);
    return (isFilter ? weights.strided({rows, columns}, {1, rows}, 0) : weights).reals();
  }

  // Another matrix with as many rows, in the form that the layer stores.
  Literal like(std::span<const double> elements) const {
    const int64_t width = std::ssize(elements) / rows;
    Literal matrix = Literal::ofReals(DType::Float32, {rows, width}, elements);
    if (!isFilter) return matrix;
    Ints shape = constantValue(*stored).shape();
    shape[0] = width;
    return matrix.strided({width, rows}, {1, width}, 0).reshaped(shape);
  }
};

std::vector<double> matrixProduct(std::span<const double> left, const WeightMatrix& right) {
  const std::vector<double> weights = right.elements();
  std::vector<double> result(left.size() / right.rows * right.columns);
  for (int64_t i = 0; i < std::ssize(left); ++i) {
    double* sums = &result[i / right.rows * right.columns];
    const double* row = &weights[i % right.rows * right.columns];
    const double factor = left[i];
    for (int64_t column = 0; column < right.columns; ++column) sums[column] += factor * row[column];
  }
  return result;
}

// A matrix of low rank is cheaper as its two factors.
bool isWorthComposing(const WeightMatrix& first, const WeightMatrix& second) {
  // Bounds the compiler's own work to about a tenth of a second.
  constexpr int64_t kMostProducts = 1 << 28;
  const int64_t apart = first.rows * first.columns + second.rows * second.columns;
  return first.rows * first.columns <= kMostProducts / second.columns &&
         4 * first.rows * second.columns <= 3 * apart;
}

Value* compose(Program& program, Operation& second) {
  if (!second.is(kMatmul) && !isPointwiseConv(second)) return nullptr;
  const AxisPath path(second.operand(0), channelAxis(second));
  const int64_t axis = path.sourceAxis();
  const std::optional<Linear> layer = asLinear(path.source());
  if (!layer) return nullptr;
  const Operation& first = *layer->contraction;
  const auto inner = WeightMatrix::of(first), outer = WeightMatrix::of(second);
  if (&first.block() != &second.block() || axis != channelAxis(first) || !inner || !outer ||
      !isWorthComposing(*inner, *outer)) {
    return nullptr;
  }

  Builder builder(program, second);
  const Tensor weights = learned(builder, inner->like(matrixProduct(inner->elements(), *outer)));
  Tensor result = withFactors(first, builder(first.operand(0)), weights);
  if (layer->bias != nullptr) {
    std::vector<double> bias = constantValue(*layer->bias->definingOp()).reals();
    bias.resize(inner->columns, double{bias[0]});
    const Tensor mapped = learned(
        builder, Literal::ofReals(DType::Float32, {outer->columns}, matrixProduct(bias, *outer)));
    result = result + alongAxis(mapped, axis, result.rank());
  }
  // The two layers would make NaN of an infinite input, by adding infinities of both signs. An
  // infinity in its place could vanish in a ReLU.
  return path.follow(result * 0 + result).value();
}

}  // namespace

void composeLayers(Program& program) {
  rewriteLinearLayers(program, std::bind_front(compose, std::ref(program)));
}

}  // namespace pirc
