// The ops that stand for an array whose tensors differ in size along `axis`; see
// frontend/ragged_arrays.h. `rows` is those tensors joined, with that axis first. An extent is the
// first row of one and its number of rows.
#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Results appendRows(const Call& c) {
  const Tensor rows = c.tensor("rows");
  const Tensor added = moveAxis(c.x(), c.integer("axis"), 0);
  if (rows.dim(0) != 0 && (rows.rank() != added.rank() || rows.dtype() != added.dtype())) {
    unsupported("an array of tensors that differ in rank or type");
  }
  return {rows.dim(0) == 0 ? added : concat({rows, added}, 0),
          dims(c.builder(), DType::Int64, {2}, {rows.dim(0), added.dim(0)})};
}

Tensor partOfRows(const Call& c) {
  const DimExpr first = sizeFrom(slice(c.tensor("extent"), 0, 0, 1), "where the element starts");
  const DimExpr count = sizeFrom(slice(c.tensor("extent"), 0, 1, 1), "the size of the element");
  return moveAxis(slice(c.tensor("rows"), 0, first, count), 0, c.integer("axis"));
}

Results allRows(const Call& c) {
  const Tensor extents = c.tensor("extents");
  c.rules().require(pirc::atLeast(extents.dim(0), 1), [] { return "the array is empty"; });
  return {moveAxis(c.tensor("rows"), 0, c.integer("axis")),
          cast(dropAxes(slice(extents, 1, 1, 1), {1}), DType::Int32)};
}

}  // namespace

void declareRagged(Declarer& ops) {
  ops.define("append", "Tensor rows, Tensor x, int axis -> Tensor(out), Tensor(extent)")
      .expands(appendRows);
  ops.define("part", "Tensor rows, Tensor extent, int axis -> Tensor(out)").expands(partOfRows);
  ops.define("whole", "Tensor rows, Tensor extents, int axis -> Tensor(out), Tensor(sizes)")
      .expands(allRows);
}

}  // namespace pirc::paddle
