// Questions about chains of index maps: reshapes, transposes, slices and broadcasts.
#pragma once

#include "ir/operation.h"

namespace pirc {

// An index for any element of this shape: a symbol for each axis, or 0 where the size is 1.
Dims symbolicIndex(const Dims& shape);

// One element of a tensor.
struct Element {
  const Value* tensor;
  Dims index;

  // The same element in the operand, if an index map defines the tensor.
  std::optional<Element> beforeMap() const;
  // The same, or in the operand of a cast from a 16-bit float to float32.
  std::optional<Element> beforeMapOrWidening() const;
  DimExpr offset(const Dims& strides) const;
};

// The distance between neighbours along the axis that `symbol` indexes, if it is the same for all
// the elements that `index` stands for.
std::optional<DimExpr> strideIn(DimExpr offset, DimExpr symbol, const Dims& index);

// The earliest value of the block from whose memory the tensor can be read as a batch of strided
// matrices. Each matrix may start anywhere. That also holds of every value on the way. A reader
// that `widens` 16-bit floats as it loads them also gets past their casts to float32.
const Value* stridedSource(const Value* tensor, const Block& block, bool widens = false);

}  // namespace pirc
