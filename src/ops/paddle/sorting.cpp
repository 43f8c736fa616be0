// Ops that put elements in order. Of equal elements, the earlier comes first.
#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Tensor takeAlong(Tensor x, Tensor indices, int64_t axis) {
  return gather(x, Tensors{indices}, Ints{axis});
}

// The elements of `x` that `choose` names along the call's axis, and their indices.
using Choice = std::function<Tensor(Tensor x, int64_t axis)>;
enum class Axis { Kept, Dropped };
Results chosenBy(const Call& c, Axis fate, const Choice& choose) {
  const bool isScalar = c.x().rank() == 0;
  const Tensor x = isScalar ? flattened(c.x()) : c.x();
  const int64_t axis = x.axis(c.integer("axis"));
  const Tensor indices = choose(x, axis);
  const Ints dropped = isScalar || fate == Axis::Dropped ? Ints{axis} : Ints();
  return {dropAxes(takeAlong(x, indices, axis), dropped), dropAxes(indices, dropped)};
}

Axis asKeepdimSays(const Call& c) { return c.flag("keepdim") ? Axis::Kept : Axis::Dropped; }

Results topK(const Call& c) {
  const Dims count = c.sizes("k");
  if (count.size() != 1) fail("k must be one number");
  return chosenBy(c, Axis::Kept, [&](Tensor x, int64_t axis) {
    return argsort(x, axis, c.flag("largest"), count[0]);
  });
}

Results kthValue(const Call& c) {
  const int64_t k = c.integer("k");
  if (k < 1) fail("k must be positive, but is {}", k);
  return chosenBy(c, asKeepdimSays(c), [&](Tensor x, int64_t axis) {
    return slice(argsort(x, axis, false, k), axis, k - 1, 1);
  });
}

// The last of the least among the most frequent elements.
Tensor indexOfMode(Tensor x, int64_t axis) {
  const Tensor order = argsort(x, axis, false, x.dim(axis));
  const Tensor sorted = takeAlong(x, order, axis);
  const Tensor position = positionsAlong(x, axis);
  const Tensor starts = select(isEqual(sorted, predecessors(sorted, axis)), 0, position);
  const Tensor earlierEquals = position - scan(starts, ScalarOp::Max, axis);
  return takeAlong(order, argsort(earlierEquals, axis, true, 1), axis);
}

// NaNs sort last. Unless they are skipped, the first of them is the median.
Results median(bool skipsNans, const Call& c) {
  const Tensor x = c.x();
  Ints axes = x.rank() == 0 ? Ints() : mapTo(c.ints("axis"), [&](int64_t a) { return x.axis(a); });
  if (axes.empty()) axes = sequence(0, x.rank());
  Ints order = sequence(0, x.rank());
  std::erase_if(order, [&](int64_t axis) { return contains(axes, axis); });
  const auto sizesOf = [&](const Ints& all) {
    return mapTo(all, [&](int64_t a) { return x.dim(a); });
  };
  const Dims matrix = {product(sizesOf(order)), product(sizesOf(axes))};
  Dims shape = c.flag("keepdim") ? x.shape() : sizesOf(order);
  for (const int64_t axis : c.flag("keepdim") ? axes : Ints()) shape[axis] = 1;
  order.insert(order.end(), axes.begin(), axes.end());

  const Tensor rows = reshape(transpose(x, order), matrix);
  const Tensor ranked = argsort(rows, 1, false, rows.dim(1));
  const Tensor count = reduce(cast(isEqual(rows, rows), DType::Int64), ScalarOp::Add, {1});
  const Tensor hasNan = isLess(count, sizeAs(c.builder(), DType::Int64, rows.dim(1)));
  const auto halfWay = [&](Tensor length) {
    const Tensor place = floorDivide(length, 2);
    return takeAlong(ranked, skipsNans ? place : select(hasNan, count, place), 1);
  };
  const Tensor lower = halfWay(count - 1);
  const Tensor value = takeAlong(rows, lower, 1);
  if (c.oneOf("mode", {"avg", "min"}) == "avg") {
    // A lone middle element is not added to itself, which could overflow.
    const Tensor upper = halfWay(count);
    const Tensor between = (value + takeAlong(rows, upper, 1)) / 2;
    return reshape(select(isEqual(lower, upper), value, between), shape);
  }
  const Tensor index = skipsNans ? select(isEqual(count, 0), -1, lower) : lower;
  return {reshape(value, shape), reshape(index, shape)};
}

// A vector of bounds serves all values.
Tensor searchSorted(const Call& c) {
  const Tensor sorted = c.tensor("sorted_sequence");
  const Tensor given = c.tensor("values");
  const Tensor values = sorted.rank() == 1 ? flattened(given) : given;
  if (values.rank() != sorted.rank()) fail("the values must have rank {}", sorted.rank());
  const bool mixed = isFloat(sorted.dtype()) != isFloat(values.dtype());
  const DType common = mixed ? DType::Float64 : std::max(sorted.dtype(), values.dtype());
  const Tensor bounds = cast(sorted, common);
  const Tensor counts =
      countBelow(bounds, cast(values, common), c.flag("right") ? Ties::Included : Ties::Excluded);
  return cast(reshape(counts, given.shape()), c.flag("out_int32") ? DType::Int32 : DType::Int64);
}

}  // namespace

void declareSorting(Declarer& ops) {
  const auto define = [&](std::string_view name, std::string_view attributes) {
    return ops.define(name,
                      fmt::format("Tensor x, {} -> Tensor(out), Tensor(indices)", attributes));
  };
  // Where Paddle leaves the order open, a stable sort is one of the right answers.
  define("topk", "Scalar k=1, int axis=-1, bool largest=true, bool sorted=true")
      .legacy("top_k_v2")
      .legacy("top_k")
      .expands(topK);

  define("argsort", "int axis=-1, bool descending=false, bool stable=false")
      .legacy("argsort")
      .expands([](const Call& c) {
        return chosenBy(c, Axis::Kept, [&](Tensor x, int64_t axis) {
          return argsort(x, axis, c.flag("descending"), x.dim(axis));
        });
      });

  define("kthvalue", "int k=1, int axis=-1, bool keepdim=false")
      .legacy("kthvalue")
      .expands(kthValue);

  define("mode", "int axis=-1, bool keepdim=false").legacy("mode").expands([](const Call& c) {
    return chosenBy(c, asKeepdimSays(c), indexOfMode);
  });

  const std::string_view middle = "IntArray axis=[], bool keepdim=true, str mode='avg'";
  define("median", middle).expands(std::bind_front(median, false));
  define("nanmedian", middle)
      .legacy("nanmedian", "MedianIndex=indices")
      .expands(std::bind_front(median, true));

  ops.define("searchsorted",
             "Tensor sorted_sequence, Tensor values, bool out_int32=false, bool right=false "
             "-> Tensor(out)")
      .legacy("searchsorted", "SortedSequence=sorted_sequence")
      .expands(searchSorted);
}

}  // namespace pirc::paddle
