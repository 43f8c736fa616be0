// The loops of gemm_plan.h within one chunk.
#pragma once

#include "codegen/cpu/contraction/epilogue.h"
#include "codegen/cpu/gemm/gemm_tile.h"
#include "codegen/cpu/gemm/row_packer.h"
#include "codegen/cpu/prefetch.h"

namespace pirc::cpu {

class GemmLoops {
 public:
  GemmLoops(Scheduling& scheduling, const GemmPlan& plan);

  // Computes these blocks of the chunk, applies the epilogue to them, and stores them. Between
  // them, the blocks prefetch as many pixels of the ranges as the chunk has.
  void emit(const Chunk& chunk, DimExpr firstBlock, DimExpr endBlock,
            const PrefetchRanges& toPrefetch);
  // What it reads and writes in order, from this pixel of the run on.
  PrefetchRanges rangesFrom(const Point& pixel);

 private:
  // What stays the same for all the blocks of one span and slice.
  struct Pass {
    const TileForm& form;
    const Chunk& chunk;
    const PrefetchRanges& toPrefetch;
    const RowPacker& packer;
    Slice slice;
    DimExpr tiles, firstBlock, endBlock;
  };

  void emitTiles(const TileForm& form, const Chunk& chunk, DimExpr firstBlock, DimExpr endBlock,
                 const PrefetchRanges& toPrefetch);
  void emitBlock(const Pass& pass, DimExpr block, const std::vector<Strip>& channels);
  DimExpr weightOffset(const Chunk& chunk, DimExpr step) const;
  std::vector<PrefetchStream> shareOfNextWeights(const Pass& pass, DimExpr block, DimExpr tile);
  void prefetchPixels(const Pass& pass, DimExpr block, DimExpr tile);

  Scheduling& scheduling_;
  loop::Builder& builder_;
  const GemmPlan& plan_;
  const Contraction& contraction_;
  Epilogue epilogue_;
  // In scratch memory.
  loop::Ref packedRows_, packedWeights_, partialSums_;
};

}  // namespace pirc::cpu
