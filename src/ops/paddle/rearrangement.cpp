// Ops that repeat, reverse or regroup elements.
#include "ops/builtin.h"
#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/prim.h"
#include "support/limits.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

enum class Repeated { WholeAxis, EachElement };
Tensor repeatAlong(Tensor x, int64_t axis, DimExpr times, Repeated what) {
  if (times == 1) return x;
  const int64_t added = axis + (what == Repeated::EachElement ? 1 : 0);
  const Tensor single = withAxis(x, added);
  Dims spread = single.shape();
  spread[added] = times;
  Dims joined = x.shape();
  joined[axis] = joined[axis] * times;
  return x.dim(axis) == 1 ? broadcastTo(x, joined) : reshape(broadcastTo(single, spread), joined);
}

Tensor tile(Tensor x, const Dims& times) {
  while (x.rank() < std::ssize(times)) x = withAxis(x, 0);
  int64_t axis = x.rank() - std::ssize(times);
  for (const DimExpr each : times) x = repeatAlong(x, axis++, each, Repeated::WholeAxis);
  return x;
}

// The first generation of the op tiles, and later ones broadcast.
Tensor expandAs(const Call& c) {
  const Tensor x = c.x();
  const Dims shape = c.has("y") ? c.tensor("y").shape() : c.dims("target_shape");
  if (!c.flag("tiles")) return broadcastTo(x, shape);
  if (std::ssize(shape) != x.rank()) fail("{} and {} differ in rank", str(x.shape()), str(shape));
  const Dims times = mapTo(sequence(0, x.rank()), [&](int64_t axis) {
    return shape[axis] == x.dim(axis) ? 1 : floorDiv(shape[axis], max(x.dim(axis), 1));
  });
  const Tensor tiled = tile(x, times);
  return reshape(tiled, c.rules().unify(shape, tiled.shape(), "the target and the tiles"));
}

Tensor repeatInterleave(const Call& c) {
  const Tensor x = c.x();
  const int64_t axis = x.axis(c.integer("axis"));
  const auto expectTotal = [&](DimExpr total) {
    if (c.integer("output_size") <= 0) return;
    c.rules().unify({total}, {c.dim("output_size")}, "the sum of the repeats and output_size");
  };
  if (!c.has("counts")) {
    expectTotal(x.dim(axis) * c.dim("repeats"));
    return repeatAlong(x, axis, c.dim("repeats"), Repeated::EachElement);
  }
  const Tensor counts = broadcastTo(cast(c.tensor("counts"), DType::Int64), {x.dim(axis)});
  requireAll(isAtMost(0, counts), "a number of repeats is negative");
  const DimExpr total = sizeFrom(reduce(counts, ScalarOp::Add, {0}), "the sum of the repeats");
  expectTotal(total);
  const Tensor ends = scan(counts, ScalarOp::Add, 0);
  return gather(x, countBelow(ends, iota(c.builder(), total), Ties::Included), axis);
}

Tensor flip(const Call& c) {
  Tensor x = c.x();
  for (const int64_t axis : x.rank() == 0 ? Ints() : c.ints("axis")) x = reversed(x, axis);
  return x;
}

// With no axis, the tensor rolls as if it were flat.
Tensor roll(const Call& c) {
  const Dims shifts = c.positions("shifts");
  Ints axes = c.ints("axis");
  Tensor x = axes.empty() ? flattened(c.x()) : c.x();
  if (axes.empty()) axes = {0};
  if (shifts.size() != axes.size()) fail("shifts and axis differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    const DimExpr size = x.dim(axes[i]);
    const Tensor shift = sizeAs(c.builder(), DType::Int64, mod(shifts[i], max(size, 1)));
    const Tensor index = iota(c.builder(), size) - shift;
    const Tensor wrapped = index + sizeAs(c.builder(), DType::Int64, size);
    x = gather(x, select(isLess(index, 0), wrapped, index), axes[i]);
  }
  return reshape(x, c.x().shape());
}

Tensor unstack(const Call& c) {
  const Tensor x = c.x();
  const int64_t axis = x.axis(c.integer("axis"));
  const Type& declared = c.declaredResult();
  if (!declared.isList() && !x.dim(axis).constant()) {
    fail("axis {} of {} has no fixed size", axis, str(x.shape()));
  }
  const int64_t count = declared.isList() ? std::ssize(declared.elements) : *x.dim(axis).constant();
  checkPartCount(count);
  c.rules().require(equal(x.dim(axis), count), [&] {
    return fmt::format("axis {} of {} does not give {} parts", axis, str(x.shape()), count);
  });
  return combine(c.builder(), mapTo(sequence(0, count), [&](int64_t index) {
                   return dropAxes(slice(x, axis, index, 1), {axis});
                 }));
}

Tensor broadcastTogether(const Call& c, const Tensors& tensors) {
  Dims shape;
  for (const Tensor& x : tensors) shape = c.rules().broadcast(shape, x.shape());
  return combine(c.builder(), mapTo(tensors, [&](Tensor x) { return broadcastTo(x, shape); }));
}

Tensor meshgrid(const Call& c) {
  const Tensors vectors = c.tensors("inputs");
  const int64_t rank = std::ssize(vectors);
  return broadcastTogether(c, mapTo(sequence(0, rank), [&](int64_t axis) {
                             return alongAxis(vectors[axis], axis, rank);
                           }));
}

}  // namespace

void declareRearrangement(Declarer& ops) {
  ops.define("tile", "Tensor x, IntArray repeat_times=[] -> Tensor(out)")
      .legacy("tile", "RepeatTimes=repeat_times, repeat_times_tensor=repeat_times")
      .legacy("expand",
              "ExpandTimes=repeat_times, expand_times_tensor=repeat_times, "
              "expand_times=repeat_times")
      .expands([](const Call& c) { return tile(c.x(), c.sizes("repeat_times")); });

  ops.define("expand_as",
             "Tensor x, Tensor? y, int[] target_shape=[], bool tiles=false -> Tensor(out)")
      .legacy("expand_as_v2", "target_tensor=y")
      .legacy("expand_as", "target_tensor=y", {{"tiles", true}})
      .expands(expandAs);

  ops.define("repeat_interleave",
             "Tensor x, Tensor? counts, int repeats=0, int axis=0, int output_size=-1 "
             "-> Tensor(out)")
      .legacy("repeat_interleave", "RepeatsTensor=counts, Repeats=repeats, dim=axis")
      .expands(repeatInterleave);
  ops.define("repeat_interleave_with_tensor_index",
             "Tensor x, Tensor counts, int axis, int output_size=-1 -> Tensor(out)")
      .expands(repeatInterleave);

  ops.define("flip", "Tensor x, int[] axis -> Tensor(out)")
      .legacy("flip", "dims=axis")
      .legacy("reverse")
      .expands(flip);

  ops.define("roll", "Tensor x, IntArray shifts=[], int[] axis=[] -> Tensor(out)")
      .legacy("roll", "ShiftsTensor=shifts")
      .expands(roll);

  ops.define("unstack", "Tensor x, int axis=0, int num=0 -> Tensor[](out)")
      .legacy("unstack", "Y=out")
      .expands(unstack);
  ops.define("unbind", "Tensor x, int axis=0 -> Tensor[](out)").legacy("unbind").expands(unstack);

  ops.define("meshgrid", "Tensor[] inputs -> Tensor[](out)")
      .legacy("meshgrid", "X=inputs")
      .expands(meshgrid);

  ops.define("broadcast_tensors", "Tensor[] x -> Tensor[](out)")
      .legacy("broadcast_tensors")
      .expands([](const Call& c) { return broadcastTogether(c, c.tensors("x")); });
}

}  // namespace pirc::paddle
