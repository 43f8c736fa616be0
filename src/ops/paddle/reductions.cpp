#include <limits>

#include "ops/paddle/indexing.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// `compute` keeps the reduced axes.
template <typename Compute>
Tensor reduceAsAsked(const Call& c, Tensor x, const Compute& compute) {
  Ints axes = c.flag("reduce_all") || x.rank() == 0 ? Ints() : c.ints("axis");
  if (axes.empty()) axes = sequence(0, x.rank());
  for (int64_t& axis : axes) axis = x.axis(axis);
  const Tensor kept = roundedOnce(x, [&](Tensor wide) { return compute(wide, axes); });
  return c.flag("keepdim") ? kept : dropAxes(kept, axes);
}

auto reducing(ScalarOp combiner) {
  return [=](Tensor x, const Ints& axes) { return reduce(x, combiner, axes); };
}

DType typeOfSum(DType dtype) {
  return dtype == DType::Bool || dtype == DType::Int32 ? DType::Int64 : dtype;
}

void requireElements(Tensor x, const Ints& axes) {
  for (const int64_t axis : axes) {
    x.builder().rules().require(pirc::atLeast(x.dim(axis), 1), [&] {
      return fmt::format("axis {} of {} has no elements to choose from", axis, str(x.shape()));
    });
  }
}

auto choosing(ScalarOp combiner) {
  return [=](Tensor x, const Ints& axes) {
    requireElements(x, axes);
    return reduce(x, combiner, axes);
  };
}

Tensor logSumExp(Tensor x, const Ints& axes) {
  const Tensor peak = reduce(x, ScalarOp::Max, axes);
  const Tensor shift = select(isLess(abs(peak), std::numeric_limits<double>::infinity()), peak, 0);
  return log(reduce(exp(x - shift), ScalarOp::Add, axes)) + shift;
}

Tensor variance(const Call& c, Tensor x, const Ints& axes) {
  const DimExpr count = product(mapTo(axes, [&](int64_t axis) { return x.dim(axis); }));
  const Tensor deviation = x - mean(x, axes);
  const Tensor squares = reduce(deviation * deviation, ScalarOp::Add, axes);
  return squares / atLeast(sizeAs(c.builder(), x.dtype(), count) - c.real("correction"), 0);
}

// The first index of the extremum, or of a NaN.
Tensor argExtremum(ScalarOp combiner, const Call& c) {
  const bool flatten = c.flag("flatten") || c.x().rank() == 0;
  const Tensor x = flatten ? flattened(c.x()) : c.x();
  const int64_t axis = flatten ? 0 : x.axis(c.integer("axis"));
  Tensor isBest = isEqual(x, choosing(combiner)(x, {axis}));
  if (isFloat(x.dtype())) isBest = apply(ScalarOp::Or, {isBest, isNan(x)});
  // Narrow indices fill the same lanes as the data.
  const DType indexType = x.dim(axis).range().max <= kMaxDimension ? DType::Int32 : DType::Int64;
  const Tensor index = alongAxis(cast(iota(c.builder(), x.dim(axis)), indexType), axis, x.rank());
  const Tensor candidates = select(isBest, index, sizeAs(c.builder(), indexType, x.dim(axis)));
  const Tensor best = cast(reduce(candidates, ScalarOp::Min, {axis}), c.dtype("dtype"));
  if (!c.flag("keepdims")) return dropAxes(best, {axis});
  return flatten ? reshape(best, Dims(c.x().rank(), 1)) : best;
}

}  // namespace

void declareReductions(Declarer& ops) {
  const std::string signature =
      "Tensor x, IntArray axis=[], bool keepdim=false, bool reduce_all=false, DataType? dtype, "
      "DataType? in_dtype -> Tensor(out)";
  const Attributes firstAxis = {{"axis", Ints{0}}};
  const auto reduction = [&](const std::string& name, auto compute,
                             DType (*defaultType)(DType) = nullptr) {
    ops.define(name, signature)
        .legacy("reduce_" + name, "dim=axis, keep_dim=keepdim, out_dtype=dtype", firstAxis)
        .expands([=](const Call& c) {
          DType dtype = defaultType != nullptr ? defaultType(c.x().dtype()) : c.x().dtype();
          if (c.has("dtype")) dtype = c.dtype("dtype");
          return reduceAsAsked(c, cast(c.x(), dtype), compute);
        });
  };
  const auto asBool = [](DType) { return DType::Bool; };
  reduction("sum", reducing(ScalarOp::Add), typeOfSum);
  reduction("prod", reducing(ScalarOp::Mul));
  reduction("mean", mean);
  reduction("max", choosing(ScalarOp::Max));
  reduction("min", choosing(ScalarOp::Min));
  reduction("amax", choosing(ScalarOp::Max));
  reduction("amin", choosing(ScalarOp::Min));
  reduction("any", reducing(ScalarOp::Max), asBool);
  reduction("all", reducing(ScalarOp::Min), asBool);

  ops.define("logsumexp",
             "Tensor x, int[] axis=[], bool keepdim=false, bool reduce_all=false -> Tensor(out)")
      .legacy("logsumexp", "", firstAxis)
      .expands([](const Call& c) { return reduceAsAsked(c, c.x(), logSumExp); });

  ops.define("nansum", signature).expands([](const Call& c) {
    const Tensor x = select(isNan(c.x()), 0, c.x());
    const DType dtype = c.has("dtype") ? c.dtype("dtype") : typeOfSum(x.dtype());
    return reduceAsAsked(c, cast(x, dtype), reducing(ScalarOp::Add));
  });

  // `unbiased` only repeats whether there is a correction.
  const std::string_view spread =
      "Tensor x, int[] axis=[], bool keepdim=false, bool reduce_all=false, bool unbiased=true, "
      "float correction=1 -> Tensor(out)";
  ops.define("var", spread).expands([](const Call& c) {
    return reduceAsAsked(c, c.x(), std::bind_front(variance, c));
  });
  ops.define("std", spread).expands([](const Call& c) {
    return reduceAsAsked(c, c.x(),
                         [&](Tensor x, const Ints& axes) { return sqrt(variance(c, x, axes)); });
  });

  ops.define("mean_all", "Tensor x -> Tensor(out)").legacy("mean").expands([](const Call& c) {
    return roundedOnce(c.x(), [](Tensor x) { return reshape(mean(x, sequence(0, x.rank())), {}); });
  });

  for (const ScalarOp combiner : {ScalarOp::Max, ScalarOp::Min}) {
    const std::string extremum(infoOf(combiner).name);
    ops.define("arg" + extremum,
               "Tensor x, Scalar axis, bool keepdims=false, bool flatten=false, "
               "DataType dtype=int64 -> Tensor(out)")
        .legacy("arg_" + extremum)
        .expands(std::bind_front(argExtremum, combiner));
  }
}

}  // namespace pirc::paddle
