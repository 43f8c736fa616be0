// What the ops that index by the contents of a tensor share.
#pragma once

#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {

Tensor flattened(Tensor x);
Tensor withAxis(Tensor x, int64_t axis);
Tensor reversed(Tensor x, int64_t axis);
// Each element's predecessor along `axis`. The first is its own.
Tensor predecessors(Tensor x, int64_t axis);
// The position of each element of `x` along `axis`, in a shape that broadcasts to that of `x`.
Tensor positionsAlong(Tensor x, int64_t axis);

// As indices along an axis of `size`. A negative one counts from the end.
Tensor indicesInto(Tensor given, DimExpr size);
// For an op with the argument `counts_from_end`: only Paddle 3 takes negative indices there.
prim::Negatives negativesOf(const Call& call);
// What the legacy forms of such an op imply.
Attributes withoutNegatives();
// `x`, with `axis` replaced by the shape of `indices`.
Tensor pick(Tensor x, Tensor indices, int64_t axis);

// Places in the first axes of a tensor, as a gather or scatter takes them.
struct Places {
  // `coordinates` has a tensor for each of those axes. They broadcast to one shape.
  Places(Tensor x, const Tensors& coordinates, prim::Negatives negatives);
  // The last axis of `index` holds the coordinates.
  static Places inRowsOf(Tensor x, Tensor index, prim::Negatives negatives);

  Tensors indices;
  Ints axes;
  Dims shape;      // that of the coordinates, followed by the other axes of the tensor
  Dims flatShape;  // the same elements, in the rank of the tensor
};

// For each axis of `mask`, a vector with the coordinates of its true elements.
Tensors coordinatesOfTrue(Tensor mask);

// How many elements of each ascending row of `sorted` are less than each of that row's `values`,
// or no greater. The ranks are the same, and the rows lie along the last axis.
enum class Ties { Excluded, Included };
Tensor countBelow(Tensor sorted, Tensor values, Ties ties);

}  // namespace pirc::paddle
