// Reads the packed codes and scales of one block of a grouped matmul's channels.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/contraction/tile_shape.h"
#include "codegen/cpu/schedule.h"
#include "ops/prim/groups.h"

namespace pirc::cpu {

class GroupWeights {
 public:
  // A block is as wide as the tile. Where the last reaches past the panels, it repeats one.
  GroupWeights(Scheduling& scheduling, const Contraction& contraction,
               const prim::GroupFormat& format, const TileShape& tile, DimExpr block);

  // One int32 for each lane of the block's vector.
  loop::Ref codes(DimExpr group, DimExpr word, int vector) const;
  loop::Ref scales(DimExpr group, int vector) const;
  // The float32 weights at one step of the depth.
  loop::Ref dequantized(DimExpr step, int vector) const;
  // The group that is read a little after this one. The panels' ends are followed by the starts of
  // those `blocksOn` blocks further, so it may count past them.
  DimExpr groupAhead(DimExpr group, DimExpr blocksOn) const;
  // A word's codes, and with the first word the scales.
  void prefetch(DimExpr group, int64_t word) const;

 private:
  // A group of a panel is counted through the whole matrix.
  DimExpr placeOf(DimExpr group, int vector) const;
  loop::Address codesAt(DimExpr place, DimExpr within) const;
  loop::Address scalesAt(DimExpr place, DimExpr within) const;

  loop::Builder& builder_;
  const Contraction& contraction_;
  const prim::GroupFormat& format_;
  DType scaleType_;
  int lanes_;
  Dims panels_;
};

}  // namespace pirc::cpu
