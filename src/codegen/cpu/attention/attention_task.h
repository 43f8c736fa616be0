// The operands and the result of attention, as one task of the kernel reaches them. Whatever their
// types and strides, they are loaded as float32.
#pragma once

#include "codegen/body/composite_tensor.h"
#include "codegen/cpu/composites.h"
#include "ops/prim/attention.h"

namespace pirc::cpu {

// An operand or the result, by batch, head, token, and a last axis.
struct AttentionTensor : CompositeTensor {
  // `whole` is the shape that the value broadcasts to.
  AttentionTensor(const CompositeKernel& kernel, const Value* value, const Dims& whole);

  DType dtype;             // in memory
  DimExpr length, stride;  // of the last axis

  bool hasAdjacentRows() const { return strideAlong(2) == length; }
};

struct AttentionMask {
  std::optional<AttentionTensor> condition;  // without one, the values are added
  AttentionTensor values;
};

// Some consecutive rows of one batch and key head. A row is one query of one head. The heads of a
// query are adjacent rows, so a later row sees no fewer keys. Rows are counted within the task, and
// one past the last stands for the last.
class AttentionTask {
 public:
  struct Place {
    DimExpr batch, keyHead, firstRow, rows;
  };
  AttentionTask(const CompositeKernel& kernel, const Place& place);

  // So many elements of each row are transposed at once.
  static constexpr int kTransposed = 4;

  DimExpr rows() const { return place_.rows; }
  DimExpr keysSeenBy(DimExpr row) const;
  bool variesByRow(const AttentionTensor& tensor) const;

  // In the query, a mask or the result.
  loop::Address rowAt(const AttentionTensor& tensor, DimExpr row) const;
  // In the key or the value.
  loop::Address keyAt(const AttentionTensor& tensor, DimExpr position) const;

  // A strip of the last axis, which begins at `start`. The unused lanes are 0.
  loop::Ref loadAlong(const AttentionTensor& tensor, loop::Address start, const Strip& strip) const;
  void storeAlong(loop::Ref values, loop::Address start, const Strip& strip) const;
  void prefetchAlong(const AttentionTensor& tensor, loop::Address start, DimExpr first,
                     int64_t count) const;
  // For each of `count` elements from `first`, a vector with a row in each lane.
  loop::Refs loadAcross(const AttentionTensor& tensor, DimExpr firstRow, DimExpr first,
                        int count) const;
  void storeAcross(const loop::Refs& values, DimExpr firstRow, DimExpr first) const;
  loop::Ref loadScale() const;

  loop::Builder& builder;
  const int lanes;
  const prim::Attention op;
  const AttentionTensor query, key, value, result;
  std::vector<AttentionMask> masks;

 private:
  DimExpr groupRow(DimExpr row) const;
  DimExpr queryOf(DimExpr row) const;
  loop::Address elementAt(const AttentionTensor& tensor, const Dims& index) const;
  loop::Address along(const AttentionTensor& tensor, loop::Address start, DimExpr element) const;
  loop::Ref load(const AttentionTensor& tensor, loop::Address address, int width = 1,
                 DimExpr count = 1) const;

  AttentionTensor scale_;
  Place place_;
};

// As Builder::name, for an index whose bounds the algebra cannot tell.
DimExpr nameWithin(loop::Builder& builder, DimExpr index, Range range);

// Whether the number of each lane is below `count`, which is at most 2^31 either way.
loop::Ref lanesBelow(loop::Builder& builder, int lanes, DimExpr count);

}  // namespace pirc::cpu
