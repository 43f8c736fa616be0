// Ops on the diagonals and triangles of matrices.
#include "ops/paddle/indexing.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// For each place in a matrix, how far above the main diagonal it is.
Tensor diagonalNumbers(Builder& builder, DimExpr rows, DimExpr columns) {
  const Tensor column = iota(builder, columns);
  return column - iotaAlong(builder, rows, 0, 2);
}

// The order of axes that puts the two named ones last.
Ints withMatrixLast(int64_t rank, int64_t rowAxis, int64_t columnAxis) {
  const Ints matrix = {normalizeAxis(rowAxis, rank), normalizeAxis(columnAxis, rank)};
  if (matrix[0] == matrix[1]) fail("the two axes must differ");
  Ints order = sequence(0, rank);
  std::erase_if(order, [&](int64_t axis) { return contains(matrix, axis); });
  order.insert(order.end(), matrix.begin(), matrix.end());
  return order;
}

// Of the last two axes.
Tensor diagonalOf(Tensor x, DimExpr offset) {
  const DimExpr top = max(-offset, 0);
  const DimExpr left = max(offset, 0);
  const DimExpr length = max(min(x.dim(-2) - top, x.dim(-1) - left), 0);
  const Tensor step = iotaAlong(x.builder(), length, x.rank() - 1, x.rank());
  const auto from = [&](DimExpr start) { return step + sizeAs(x.builder(), DType::Int64, start); };
  return dropAxes(gather(x, {from(top), from(left)}, {-2, -1}), {x.rank() - 2});
}

Tensor diagonalAlong(const Call& c, int64_t rowAxis, int64_t columnAxis) {
  const Ints order = withMatrixLast(c.x().rank(), rowAxis, columnAxis);
  return diagonalOf(transpose(c.x(), order), c.dim("offset"));
}

// Paddle 2 takes the earlier axis for the rows, whichever is named first.
Tensor trace(const Call& c) {
  Ints axes = {c.x().axis(c.integer("axis1")), c.x().axis(c.integer("axis2"))};
  if (c.flag("sorts_axes")) std::ranges::sort(axes);
  return roundedOnce(diagonalAlong(c, axes[0], axes[1]), [](Tensor x) {
    return dropAxes(reduce(x, ScalarOp::Add, {-1}), {x.rank() - 1});
  });
}

// The last axis becomes a diagonal of a square matrix.
Tensor onDiagonal(Tensor x, DimExpr offset, double elsewhere) {
  Builder& builder = x.builder();
  const DimExpr side = x.dim(-1) + max(offset, -offset);
  const Tensor row =
      gather(x, iota(builder, side) - sizeAs(builder, DType::Int64, max(offset, 0)), -1);
  const Tensor numbers = diagonalNumbers(builder, side, side);
  const Tensor isOn = isEqual(numbers, sizeAs(builder, DType::Int64, offset));
  return select(isOn, withAxis(row, -2), elsewhere);
}

Tensor diag(const Call& c) {
  const Tensor x = c.x();
  if (x.rank() > 2) fail("the input must be a vector or a matrix, but is {}", x.type().str());
  if (x.rank() == 2) return diagonalOf(x, c.dim("offset"));
  return onDiagonal(flattened(x), c.dim("offset"), c.real("padding_value"));
}

Tensor diagEmbed(const Call& c) {
  const Tensor matrices = onDiagonal(c.x(), c.dim("offset"), 0);
  const Ints order = withMatrixLast(matrices.rank(), c.integer("dim1"), c.integer("dim2"));
  Ints inverse(order.size());
  for (int64_t axis = 0; axis < matrices.rank(); ++axis) inverse[order[axis]] = axis;
  return transpose(matrices, inverse);
}

Tensor triangle(const Call& c) {
  const Tensor x = c.x();
  const Tensor numbers = diagonalNumbers(c.builder(), x.dim(-2), x.dim(-1));
  const double edge = c.real("diagonal");
  return select(c.flag("lower") ? isLess(edge, numbers) : isLess(numbers, edge), 0, x);
}

// [2, places]: the rows, and then the columns, of the places in a triangle.
Tensor triangleIndices(bool lower, std::string_view rowsName, std::string_view columnsName,
                       const Call& c) {
  constexpr int64_t kMostSide = 1 << 12;
  const int64_t height = c.integer(rowsName);
  const int64_t width = c.integer(columnsName);
  if (std::max(height, width) > kMostSide) fail("a side is past the limit of {}", kMostSide);
  const int64_t edge = c.integer("offset");
  Ints rows, columns;
  for (const int64_t row : sequence(0, height)) {
    for (const int64_t column : sequence(0, width)) {
      if (lower ? column - row > edge : column - row < edge) continue;
      rows.push_back(row);
      columns.push_back(column);
    }
  }
  rows.insert(rows.end(), columns.begin(), columns.end());
  return constant(c.builder(), Literal::ofInts(c.dtype("dtype"), {2, std::ssize(columns)}, rows));
}

Tensor eye(const Call& c) {
  const Dims rows = c.sizes("num_rows");
  const Dims columns = c.sizes("num_columns");
  if (rows.size() != 1 || columns.size() != 1) fail("each size must be one number");
  const Tensor numbers =
      diagonalNumbers(c.builder(), rows[0], columns[0] == -1 ? rows[0] : columns[0]);
  return cast(isEqual(numbers, 0), c.dtype("dtype"));
}

}  // namespace

void declareDiagonals(Declarer& ops) {
  ops.define("tril", "Tensor x, int diagonal=0, bool lower=true -> Tensor(out)")
      .legacy("tril_triu")
      .expands(triangle);
  ops.define("triu", "Tensor x, int diagonal=0, bool lower=false -> Tensor(out)").expands(triangle);

  const std::string indices = "int offset=0, DataType dtype=int64 -> Tensor(out)";
  ops.define("tril_indices", "int rows=0, int cols=0, " + indices)
      .legacy("tril_indices")
      .expands(std::bind_front(triangleIndices, true, "rows", "cols"));
  ops.define("triu_indices", "int row=0, int col=0, " + indices)
      .legacy("triu_indices")
      .expands(std::bind_front(triangleIndices, false, "row", "col"));

  const std::string arguments = "Tensor x, int offset=0, int axis1=0, int axis2=1";
  ops.define("diagonal", arguments + " -> Tensor(out)")
      .legacy("diagonal", "Input=x")
      .expands(
          [](const Call& c) { return diagonalAlong(c, c.integer("axis1"), c.integer("axis2")); });
  ops.define("trace", arguments + ", bool sorts_axes=false -> Tensor(out)")
      .legacy("trace", "Input=x", {{"sorts_axes", true}})
      .expands(trace);

  ops.define("diag", "Tensor x, int offset=0, float padding_value=0 -> Tensor(out)")
      .legacy("diag_v2")
      .expands(diag);

  ops.define("diag_embed", "Tensor x, int offset=0, int dim1=-2, int dim2=-1 -> Tensor(out)")
      .legacy("diag_embed", "Input=x")
      .expands(diagEmbed);

  ops.define("eye", "Scalar num_rows, Scalar num_columns=-1, DataType dtype=float32 -> Tensor(out)")
      .legacy("eye")
      .expands(eye);
}

}  // namespace pirc::paddle
