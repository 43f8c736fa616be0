#include "analysis/index_maps.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/interfaces.h"
#include "ops/prim.h"

namespace pirc {

Dims symbolicIndex(const Dims& shape) {
  Dims index;
  for (const DimExpr size : shape) {
    const Range range = {0, (max(size, 2) - 1).range().max};
    index.push_back(size == 1 ? 0 : DimExpr::symbol(fmt::format("$axis{}", index.size()), range));
  }
  return index;
}

std::optional<Element> Element::beforeMap() const {
  const Operation* op = tensor->definingOp();
  const auto* map = op != nullptr ? op->find<IndexMap>() : nullptr;
  if (map == nullptr) return std::nullopt;
  return Element{op->operand(0), map->toOperand(*op, index)};
}

std::optional<Element> Element::beforeMapOrWidening() const {
  const Operation* op = tensor->definingOp();
  const bool widens = prim::scalarOpOf(op) == ScalarOp::Cast &&
                      tensor->type.dtype == DType::Float32 && isHalf(op->operand(0)->type.dtype);
  return widens ? Element{op->operand(0), index} : beforeMap();
}

DimExpr Element::offset(const Dims& strides) const {
  DimExpr sum = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) sum = sum + index[axis] * strides[axis];
  return sum;
}

std::optional<DimExpr> strideIn(DimExpr offset, DimExpr symbol, const Dims& index) {
  if (symbol.constant() || !offset.dependsOn(symbol)) return 0;
  const std::optional<LinearForm> linear = linearIn(offset, symbol);
  const auto changesStride = [&](DimExpr other) {
    return !other.constant() && linear->coefficient.dependsOn(other);
  };
  if (!linear || std::ranges::any_of(index, changesStride)) return std::nullopt;
  return linear->coefficient;
}

const Value* stridedSource(const Value* tensor, const Block& block, bool widens) {
  const Dims index = symbolicIndex(tensor->type.shape);
  const auto matrixAxes = std::span(index).last(std::min<size_t>(index.size(), 2));
  Element element = {tensor, index};
  while (const std::optional<Element> before =
             widens ? element.beforeMapOrWidening() : element.beforeMap()) {
    const DimExpr offset = before->offset(before->tensor->type.strides());
    const auto isStrided = [&](DimExpr axis) { return strideIn(offset, axis, index).has_value(); };
    if (&element.tensor->definingOp()->block() != &block) break;
    if (!std::ranges::all_of(matrixAxes, isStrided)) break;
    element = *before;
  }
  return element.tensor;
}

}  // namespace pirc
