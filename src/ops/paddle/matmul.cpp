#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Dims batchOf(Tensor x) { return {x.shape().begin(), x.shape().end() - 2}; }

Tensor withBatch(Tensor x, Dims batch) {
  batch.insert(batch.end(), x.shape().end() - 2, x.shape().end());
  return broadcastTo(x, batch);
}

// A vector is a row on the left and a column on the right, whatever the flags say.
Tensor asMatrix(Tensor x, bool transposed, int64_t vectorAxis) {
  if (x.rank() == 0) fail("a factor has rank 0");
  if (x.rank() == 1) return alongAxis(x, vectorAxis, 2);
  return transposed ? moveAxis(x, -1, -2) : x;
}

Tensor multiply(const Call& c) {
  if (c.integer("head_number") != 1) unsupported("a product split into heads");
  const Tensor x = asMatrix(c.x(), c.flag("transpose_x"), 1);
  const Tensor y = asMatrix(c.tensor("y"), c.flag("transpose_y"), 0);
  const Dims batch = c.rules().broadcast(batchOf(x), batchOf(y));
  const Tensor left = withBatch(x, batch);
  const bool shared = product(batchOf(y)) == 1;
  Tensor result = matmul(left, shared ? reshape(y, {y.dim(-2), y.dim(-1)}) : withBatch(y, batch));
  if (c.real("alpha") != 1) result = result * c.real("alpha");

  Dims shape = batch;
  if (c.x().rank() > 1) shape.push_back(result.dim(-2));
  if (c.tensor("y").rank() > 1) shape.push_back(result.dim(-1));
  return reshape(result, shape);
}

Tensor multiplyFlattened(const Call& c) {
  const auto flatten = [&](std::string_view name, Dims& rows, Dims& columns) {
    const Tensor x = c.tensor(name);
    const int64_t split = c.integer(fmt::format("{}_num_col_dims", name));
    if (split < 1 || split >= x.rank()) fail("cannot split {} at axis {}", str(x.shape()), split);
    rows.assign(x.shape().begin(), x.shape().begin() + split);
    columns.assign(x.shape().begin() + split, x.shape().end());
    return reshape(x, {product(rows), product(columns)});
  };
  Dims shape;
  Dims depth;
  Dims columns;
  const Tensor x = flatten("x", shape, depth);
  const Tensor y = flatten("y", depth, columns);
  shape.insert(shape.end(), columns.begin(), columns.end());
  return reshape(matmul(x, y), shape);
}

}  // namespace

void declareMatmul(Declarer& ops) {
  ops.define("matmul",
             "Tensor x, Tensor y, bool transpose_x=false, bool transpose_y=false, float alpha=1, "
             "int head_number=1 -> Tensor(out)")
      .legacy("matmul", "transpose_X=transpose_x, transpose_Y=transpose_y")
      .legacy("matmul_v2", "trans_x=transpose_x, trans_y=transpose_y")
      .expands(multiply);

  ops.define("matmul_with_flatten",
             "Tensor x, Tensor y, int x_num_col_dims=1, int y_num_col_dims=1 -> Tensor(out)")
      .legacy("mul")
      .expands(multiplyFlattened);
}

}  // namespace pirc::paddle
