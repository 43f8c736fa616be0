// The innermost loop of gemm_plan.h, and the packing of the weights that it reads.
#pragma once

#include "codegen/cpu/contraction/tile_emitter.h"
#include "codegen/cpu/gemm/gemm_plan.h"

namespace pirc::cpu {

// One block's weights, for one slice.
class BlockWeights {
 public:
  // `offset` is that of the slice in the first panel of the group. If the form packs its weights,
  // this packs them into `scratch`.
  BlockWeights(loop::Builder& builder, const GemmPlan& plan, const TileForm& form,
               const std::vector<Strip>& channels, DimExpr offset, DimExpr depth,
               loop::Ref scratch);

  // The operand of one instruction: that of `Multiplier::arrange` with the number `part`.
  loop::Ref at(DimExpr step, size_t vector, int part) const;
  void prefetch(DimExpr step) const;
  // For each vector, what inputs of 0 add over so many steps, once their sign has been flipped.
  loop::Refs productsOfZeros(DimExpr depth) const;

 private:
  loop::Address storedAt(DimExpr step, size_t vector) const;
  loop::Refs arranged(DimExpr step, size_t vector) const;
  loop::Address packedAt(DimExpr step, size_t vector, int part) const;
  int elementsIn(size_t vector) const;

  loop::Builder& builder_;
  const Contraction& contraction_;
  const TileForm& form_;
  const std::vector<Strip>& channels_;
  std::vector<loop::Address> panels_;
  loop::Ref scratch_;
};

// The left factor of one tile.
struct TileRows {
  loop::Address first;
  DimExpr stride;  // in elements
};

// The sums, by pixel and then by vector, after the products of `depth` steps have been added.
loop::Refs multiplyTile(loop::Builder& builder, const TileForm& form, const Tile& tile,
                        const TileRows& rows, const BlockWeights& weights, DimExpr depth,
                        loop::Refs sums);

}  // namespace pirc::cpu
