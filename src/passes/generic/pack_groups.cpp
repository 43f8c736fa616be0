#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "passes/generic/pack_weights.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// The operands of `prim.dequantize_groups`, or those of `prim.grouped_matmul`.
struct GroupedMatrix {
  Value* codes;
  Value* scales;
  GroupFormat format;
};

GroupedMatrix inPanels(Tensor codes, Tensor scales, const GroupFormat& format, int64_t width) {
  const DimExpr panels = ceilDiv(codes.dim(0), width);
  const auto packed = [&](Tensor rows, const Dims& inner, int64_t place) {
    if (panels * width != rows.dim(0)) rows = gather(rows, iota(rows.builder(), panels * width), 0);
    Dims shape = {panels, width};
    shape.insert(shape.end(), inner.begin(), inner.end());
    return rowMajor(moveAxis(reshape(rows, shape), 1, place)).value();
  };
  constexpr int64_t kWord = GroupFormat::kWordBytes;
  return {packed(codes, {format.groups(), format.groupBytes() / kWord, kWord}, 3),
          packed(scales, {format.groups()}, 2), format};
}

// In slices as deep as a grouped matmul may be.
std::vector<GroupedMatrix> packedSlices(Program& program, Operation& matrix, int64_t width) {
  Builder builder(program, matrix);
  const GroupFormat whole = GroupFormat::of(matrix);
  std::vector<GroupedMatrix> slices;
  for (int64_t first = 0; first < whole.depth; first += GroupFormat::kMostDepth) {
    GroupFormat format = whole;
    format.depth = std::min(whole.depth - first, GroupFormat::kMostDepth);
    const auto part = [&](size_t operand) {
      return slice(builder(matrix.operand(operand)), 1, first / whole.size, format.groups());
    };
    const Tensor codes = part(0);
    slices.push_back(inPanels(codes, part(1), format, width));
  }
  return slices;
}

std::vector<Operation*> productsWithTranspose(const Value& matrix) {
  std::vector<Operation*> products;
  for (const Operation* user : matrix.users()) {
    if (!user->is(kTranspose) || permutationOf(*user) != Ints{1, 0}) continue;
    for (Operation* product : user->result()->users()) {
      if (product->is(kMatmul) && product->operand(0) != user->result() &&
          typesOf(*product).isUniform() &&
          product->operand(0)->type.shape.back() == matrix.type.shape[1]) {
        products.push_back(product);
      }
    }
  }
  return products;
}

Tensor multiplySlices(Tensor x, std::span<const GroupedMatrix> slices, int64_t channels) {
  Builder& builder = x.builder();
  std::optional<Tensor> total;
  for (int64_t first = 0; const auto& [codes, scales, format] : slices) {
    const Tensor product = groupedMatmul(slice(x, -1, first, format.depth), builder(codes),
                                         builder(scales), format, channels);
    total = total ? *total + product : product;
    first += format.depth;
  }
  return *total;
}

// `rows` is a vector of indices that are in range.
Tensor rowsOfSlices(Tensor rows, std::span<const GroupedMatrix> slices) {
  Builder& builder = rows.builder();
  const Tensors parts = mapTo(slices, [&](const GroupedMatrix& packed) {
    const GroupFormat& format = packed.format;
    const Tensor codes = reshape(gatherColumns(builder(packed.codes), rows, 3),
                                 {rows.dim(0), format.groups(), format.groupBytes()});
    const Tensor scales =
        reshape(gatherColumns(builder(packed.scales), rows, 2), {rows.dim(0), format.groups()});
    return dequantizeGroups(codes, scales, format);
  });
  return concat(parts, 1);
}

void packGroupedMatrix(Program& program, const Target& target, Operation& matrix) {
  const Value& value = *matrix.result();
  const std::optional<int64_t> width = target.groupedPanelWidth();
  const int64_t channels = value.type.shape[0].constant().value_or(0);
  std::vector<GroupedMatrix> slices;
  if (width && channels > 0) {
    for (Operation* product : productsWithTranspose(value)) {
      if (slices.empty()) slices = packedSlices(program, matrix, *width);
      Builder builder(program, *product);
      replaceOp(*product, {multiplySlices(builder(product->operand(0)), slices, channels).value()});
    }
  }
  for (Operation* user : std::vector(value.users())) {
    if (!gathersWholeSlices(*user, 0)) continue;
    Builder builder(program, *user);
    const Tensor rows = clampedIndices(*user, builder);
    if (!slices.empty()) {
      replaceOp(*user, {rowsOfSlices(rows, slices).value()});
      continue;
    }
    const Tensor codes = gather(builder(matrix.operand(0)), rows, 0);
    const Tensor scales = gather(builder(matrix.operand(1)), rows, 0);
    replaceOp(*user, {dequantizeGroups(codes, scales, GroupFormat::of(matrix)).value()});
  }
}

}  // namespace

void packGroups(Program& program, const Target& target) {
  forEachBlock(program, [&](Block& block) {
    std::vector<Operation*> matrices = block.snapshot();
    std::erase_if(matrices, [](const Operation* op) { return !op->is(kDequantizeGroups); });
    for (Operation* matrix : matrices) packGroupedMatrix(program, target, *matrix);
  });
  eraseDeadOps(program.body());
}

}  // namespace pirc
