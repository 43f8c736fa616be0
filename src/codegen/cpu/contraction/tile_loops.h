// The inner loops of tiling.h: over the slices of the depth, and over the tiles.
#pragma once

#include "codegen/cpu/contraction/epilogue.h"
#include "codegen/cpu/contraction/tiling.h"
#include "codegen/cpu/prefetch.h"

namespace pirc::cpu {

class TileLoops {
 public:
  TileLoops(Scheduling& scheduling, const Tiling& tiling);

  // Computes the tiles, applies the epilogue to them, and stores them.
  void emit(const TileRange& tiles, const PrefetchRanges& toPrefetch);
  // The same for the blocks from that of `tiles` up to `endBlock`, tile by tile.
  void emitAcrossBlocks(const TileRange& tiles, DimExpr endBlock, const PrefetchRanges& toPrefetch);

 private:
  // What stays the same for all slices and tiles of one block.
  struct BlockWork {
    const TileRange& tiles;
    const PrefetchRanges& toPrefetch;
    const std::vector<Strip>& channels;
    // See `skippedProducts`.
    loop::Refs padding;
  };
  // A tile's number counts from the first of its range.
  using TileBody = std::function<void(DimExpr number, const Points& pixels)>;

  void forTiles(const TileRange& tiles, const TileBody& body);
  void emitTile(const BlockWork& work, DimExpr number, const Points& pixels, DimExpr start,
                DimExpr depth);
  loop::Refs startingSums(const Tile& tile, const loop::Refs& padding);

  loop::Builder& builder_;
  const Tiling& tiling_;
  const Contraction& contraction_;
  Epilogue epilogue_;
  bool hasFewRegisters_;
  loop::Ref partialSums_ = loop::kNone;  // the scratch memory that holds them between slices
};

}  // namespace pirc::cpu
