#include <limits>

#include "ops/paddle/declaration.h"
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
  const Tensor kept = compute(x, axes);
  return c.flag("keepdim") ? kept : dropAxes(kept, axes);
}

auto reducing(ScalarOp combiner) {
  return [=](Tensor x, const Ints& axes) { return reduce(x, combiner, axes); };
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

// The first index of the extremum, or of a NaN.
Tensor argExtremum(ScalarOp combiner, const Call& c) {
  const bool flatten = c.flag("flatten") || c.x().rank() == 0;
  const Tensor x = flatten ? reshape(c.x(), {c.x().type().count()}) : c.x();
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
      "Tensor x, IntArray axis=[0], bool keepdim=false, bool reduce_all=false, DataType? dtype, "
      "DataType? in_dtype -> Tensor(out)";
  const auto reduction = [&](const std::string& name, auto compute,
                             DType (*defaultType)(DType) = nullptr) {
    ops.define(name, signature)
        .legacy("reduce_" + name, "dim=axis, keep_dim=keepdim, out_dtype=dtype")
        .expands([=](const Call& c) {
          DType dtype = defaultType != nullptr ? defaultType(c.x().dtype()) : c.x().dtype();
          if (c.has("dtype")) dtype = c.dtype("dtype");
          return reduceAsAsked(c, cast(c.x(), dtype), compute);
        });
  };
  const auto asBool = [](DType) { return DType::Bool; };
  reduction("sum", reducing(ScalarOp::Add), [](DType dtype) {
    return dtype == DType::Bool || dtype == DType::Int32 ? DType::Int64 : dtype;
  });
  reduction("prod", reducing(ScalarOp::Mul));
  reduction("mean", mean);
  reduction("max", choosing(ScalarOp::Max));
  reduction("min", choosing(ScalarOp::Min));
  reduction("amax", choosing(ScalarOp::Max));
  reduction("amin", choosing(ScalarOp::Min));
  reduction("any", reducing(ScalarOp::Max), asBool);
  reduction("all", reducing(ScalarOp::Min), asBool);

  ops.define("logsumexp",
             "Tensor x, int[] axis=[0], bool keepdim=false, bool reduce_all=false -> Tensor(out)")
      .legacy("logsumexp")
      .expands([](const Call& c) { return reduceAsAsked(c, c.x(), logSumExp); });

  ops.define("mean_all", "Tensor x -> Tensor(out)").legacy("mean").expands([](const Call& c) {
    return reshape(mean(c.x(), sequence(0, c.x().rank())), {});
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
