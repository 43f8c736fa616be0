// Rows of a grouped matmul's left factor in scratch memory, each group rounded to whole numbers
// with a scale of its own. They lie group by group, and within a group row by row.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/groups/group_multiplier.h"

namespace pirc::cpu {

class RoundedRows {
 public:
  static int64_t bytesForRow(const GroupMultiplier& multiplier);

  // `memory` has room for `capacity` rows, of which `height` are used.
  RoundedRows(loop::Builder& builder, const GroupMultiplier& multiplier, loop::Ref memory,
              int64_t capacity, DimExpr height);

  // The source's elements are `stride` apart.
  void round(DimExpr row, loop::Address source, DimExpr stride, int lanes) const;

  loop::Ref word(DimExpr group, DimExpr row, int digit, DimExpr step) const;
  loop::Ref scale(DimExpr group, DimExpr row) const;
  // The int32 that makes up for the multiplier's offset of the levels.
  loop::Ref startingSum(DimExpr group, DimExpr row) const;
  // Whether it holds a NaN or an infinity, or is so large that a product of scales may overflow.
  // Its rounded form then means nothing.
  Condition needsFloats(DimExpr row) const;

 private:
  // Gives the bits of the largest magnitude.
  loop::Ref roundGroup(DimExpr group, DimExpr row, const loop::Refs& inputs) const;
  loop::Address wordAt(DimExpr group, DimExpr row, int digit, DimExpr step) const;
  loop::Address headerAt(DimExpr group, DimExpr row, int field) const;
  loop::Address largestAt(DimExpr row) const;

  loop::Builder& builder_;
  const GroupMultiplier& multiplier_;
  loop::Ref memory_;
  int64_t capacity_;
  DimExpr height_;
};

}  // namespace pirc::cpu
