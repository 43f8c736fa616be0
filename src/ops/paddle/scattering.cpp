// Ops that write elements where the contents of a tensor say. An index out of range fails the run.
#include <limits>

#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor scatterTo(Tensor x, const Places& places, Tensor updates, ScalarOp combiner) {
  const Tensor flat = reshape(broadcastTo(updates, places.shape), places.flatShape);
  return scatter(x, flat, places.indices, places.axes, combiner);
}

// The corner of `x` that has the sizes of `shape`.
Tensor cornerOf(Tensor x, const Dims& shape) {
  const auto complaint = [&] { return fmt::format("{} lacks {}", str(x.shape()), str(shape)); };
  if (x.rank() != std::ssize(shape)) fail("{}", complaint());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x.builder().rules().require(pirc::atMost(shape[axis], x.dim(axis)), complaint);
    x = slice(x, axis, 0, shape[axis]);
  }
  return x;
}

// Rows that are added to start from zero.
Tensor scatterRows(const Call& c) {
  const Tensor index = c.tensor("index");
  const Places rows(c.x(), {index.rank() == 2 ? dropAxes(index, {1}) : index}, negativesOf(c));
  const Tensor updates = cornerOf(c.tensor("updates"), rows.shape);
  if (c.flag("overwrite")) return scatterTo(c.x(), rows, updates, ScalarOp::Copy);
  const Tensor zero = scalar(c.builder(), updates.dtype(), 0);
  return scatterTo(scatterTo(c.x(), rows, zero, ScalarOp::Copy), rows, updates, ScalarOp::Add);
}

Tensor indexPut(const Call& c) {
  const Tensor x = c.x();
  const Tensor value = c.tensor("value");
  const Tensors given = c.tensors("indices");
  const bool adds = c.flag("accumulate");
  // `x[mask] = number` need not count the mask.
  if (given.size() == 1 && given[0].dtype() == DType::Bool && value.type().count() == 1) {
    Dims shape = x.shape();
    std::fill(shape.begin() + std::min(given[0].rank(), x.rank()), shape.end(), 1);
    const Tensor number = reshape(value, {});
    return select(reshape(given[0], shape), adds ? x + number : number, x);
  }
  const auto isMask = [](Tensor index) { return index.dtype() == DType::Bool; };
  if (std::ranges::count_if(given, isMask) > 1) unsupported("indexing by several masks");
  Tensors coordinates;
  for (const Tensor& index : given) {
    const Tensors more = isMask(index) ? coordinatesOfTrue(index) : Tensors{index};
    coordinates.insert(coordinates.end(), more.begin(), more.end());
  }
  return scatterTo(x, {x, coordinates, Negatives::CountFromEnd}, value,
                   adds ? ScalarOp::Add : ScalarOp::Copy);
}

Tensor putAlongAxis(const Call& c) {
  const Tensor x = c.x();
  const Tensor index = c.tensor("index");
  const int64_t chosen = x.axis(c.integer("axis"));
  const Tensor values = cornerOf(c.tensor("values"), index.shape());
  if (index.rank() != x.rank()) fail("the indices must have rank {}", x.rank());
  Tensors indices = {indicesInto(index, x.dim(chosen))};
  Ints axes = {chosen};
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis == chosen || index.dim(axis) == x.dim(axis)) continue;
    indices.push_back(indicesInto(positionsAlong(index, axis), x.dim(axis)));
    axes.push_back(axis);
  }
  const auto put = [&](Tensor into, Operand what, ScalarOp combiner) {
    return scatter(into, broadcastTo(what.like(into), index.shape()), indices, axes, combiner);
  };
  // `neutral` takes the place of the elements that are not to count themselves.
  const auto combine = [&](Tensor into, Operand what, ScalarOp combiner, Operand neutral) {
    return put(c.flag("include_self") ? into : put(into, neutral, ScalarOp::Copy), what, combiner);
  };
  const std::string how =
      c.oneOf("reduce", {"assign", "add", "mul", "multiply", "mean", "amax", "amin"});
  if (how == "assign") return put(x, values, ScalarOp::Copy);
  if (how == "amax") return combine(x, values, ScalarOp::Max, values);
  if (how == "amin") return combine(x, values, ScalarOp::Min, values);
  if (how.starts_with("mul")) return combine(x, values, ScalarOp::Mul, 1);
  const Tensor sum = combine(x, values, ScalarOp::Add, 0);
  if (how == "add") return sum;
  return sum / combine(filled(c.builder(), x.dtype(), x.shape(), 1), 1, ScalarOp::Add, 0);
}

Tensor indexAdd(const Call& c) {
  const Tensor x = c.x();
  const int64_t axis = x.axis(c.integer("axis"));
  const Tensor given = checkedIndices(c.tensor("index"), x.dim(axis), negativesOf(c));
  const Tensor index = alongAxis(given, axis, x.rank());
  const Tensor updates = c.tensor("add_value");
  c.rules().unify({updates.dim(axis)}, {index.dim(axis)}, "the numbers of values and of indices");
  return scatter(x, updates, {index}, {axis}, ScalarOp::Add);
}

Tensor bincount(const Call& c) {
  const Tensor x = cast(flattened(c.x()), DType::Int64);
  const Tensor needed = atLeast(reduce(x, ScalarOp::Max, {0}), -1) + 1;
  const Tensor fewest = c.scalar("minlength", DType::Int64);
  requireAll(isAtMost(0, fewest), "minlength is negative");
  requireAll(isAtMost(0, x), "an element is negative");
  const DimExpr bins = sizeFrom(atLeast(needed, fewest), "the number of bins");
  Tensor weights = scalar(c.builder(), DType::Int64, 1);
  if (c.has("weights")) {
    weights = c.tensor("weights");
    if (weights.dtype() != DType::Float32) weights = cast(weights, DType::Float64);
  }
  const Tensor empty = filled(c.builder(), weights.dtype(), {bins}, 0);
  return scatter(empty, broadcastTo(weights, x.shape()), {x}, {0}, ScalarOp::Add);
}

// Of the elements that are not NaN.
Tensor extremeOf(Tensor x, ScalarOp combiner) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double neutral = combiner == ScalarOp::Min ? kInfinity : -kInfinity;
  return reduce(isFloat(x.dtype()) ? select(isNan(x), neutral, x) : x, combiner, {0});
}

// Where `min` is `max`, the range is that of the values. The last bin includes its upper edge.
Tensor histogram(const Call& c) {
  const Tensor x = flattened(c.x());
  const double bins = c.real("bins");
  if (bins < 1 || c.real("max") < c.real("min")) fail("needs a bin, and a max of at least min");
  const bool isGiven = c.real("min") != c.real("max");
  const Tensor least = isGiven ? c.scalar("min", x.dtype()) : extremeOf(x, ScalarOp::Min);
  const Tensor most = isGiven ? c.scalar("max", x.dtype()) : extremeOf(x, ScalarOp::Max);
  const Tensor margin = cast(isEqual(least, most), x.dtype());
  const Tensor low = least - margin;
  const Tensor high = most + margin;
  const Tensor span = high - low;
  if (!isGiven && isFloat(x.dtype())) {
    requireAll(isLess(span, std::numeric_limits<double>::infinity()),
               "the range of the values is not finite");
  }
  const Tensor bin = cast((x - low) * bins / span, DType::Int64);
  const Tensor isAbove = apply(ScalarOp::LessEqual, {low, x});
  const Tensor inside = both(isAbove, apply(ScalarOp::LessEqual, {x, high}));
  const DType dtype = c.has("weight") || c.flag("density") ? DType::Float32 : DType::Int64;
  const Tensor weights = c.has("weight")
                             ? select(inside, cast(flattened(c.tensor("weight")), dtype), 0)
                             : cast(inside, dtype);
  const Tensor empty = filled(c.builder(), dtype, {c.dim("bins")}, 0);
  const Tensor counts = scatter(empty, weights, {bin}, {0}, ScalarOp::Add);
  if (!c.flag("density")) return counts;
  const Tensor total = reduce(counts, ScalarOp::Add, {0});
  return counts * bins / (total * cast(span, dtype));
}

}  // namespace

void declareScattering(Declarer& ops) {
  ops.define("scatter",
             "Tensor x, Tensor index, Tensor updates, bool overwrite=true, bool "
             "counts_from_end=true -> Tensor(out)")
      .legacy("scatter", "Ids=index", withoutNegatives())
      .expands(scatterRows);

  ops.define("scatter_nd_add",
             "Tensor x, Tensor index, Tensor updates, bool counts_from_end=true -> Tensor(out)")
      .legacy("scatter_nd_add", "", withoutNegatives())
      .expands([](const Call& c) {
        const Places places = Places::inRowsOf(c.x(), c.tensor("index"), negativesOf(c));
        return scatterTo(c.x(), places, c.tensor("updates"), ScalarOp::Add);
      });

  ops.define("index_put",
             "Tensor x, Tensor[] indices, Tensor value, bool accumulate=false -> Tensor(out)")
      .legacy("index_put")
      .expands(indexPut);

  ops.define("index_add",
             "Tensor x, Tensor index, Tensor add_value, int axis=0, bool counts_from_end=true -> "
             "Tensor(out)")
      .legacy("index_add", "AddValue=add_value", withoutNegatives())
      .expands(indexAdd);

  ops.define("put_along_axis",
             "Tensor x, Tensor index, Tensor values, int axis, str reduce='assign', "
             "bool include_self=true -> Tensor(out)")
      .legacy("put_along_axis",
              "Input=x, Value=values, Axis=axis, Reduce=reduce, Include_self=include_self, "
              "Result=out")
      .expands(putAlongAxis);

  ops.define("histogram",
             "Tensor x, Tensor? weight, int bins=100, float min=0, float max=0, "
             "bool density=false -> Tensor(out)")
      .legacy("histogram")
      .expands(histogram);

  ops.define("bincount", "Tensor x, Tensor? weights, Scalar minlength=0 -> Tensor(out)")
      .legacy("bincount")
      .expands(bincount);
}

}  // namespace pirc::paddle
