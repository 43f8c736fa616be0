#include "codegen/cpu/contraction/blocking.h"

#include <numeric>

#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

void forPartialSums(loop::Builder& builder, const PartialSums& partial, const Tile& tile,
                    const std::function<void(loop::Address, int lanes)>& visit) {
  for (int64_t pixel = 0; pixel < std::ssize(tile.pixels); ++pixel) {
    DimExpr offset = partial.offset + pixel * partial.pixelStride;
    for (const Strip& strip : tile.channels) {
      visit(builder.address(partial.memory, partial.dtype, offset), strip.lanes);
      offset = offset + strip.lanes;
    }
  }
}

}  // namespace

EvenPieces::EvenPieces(DimExpr total, int64_t largest)
    : count(ceilDiv(total, largest)), size(largest == 1 ? 1 : ceilDiv(total, max(count, 1))) {}

void forSlices(loop::Builder& builder, DimExpr depth, int64_t size,
               const std::function<void(DimExpr first, DimExpr length)>& body) {
  builder.loop(0, depth, size, [&](DimExpr first) {
    if (depth.range().max <= size) return body(first, depth);
    if (mod(depth, size) == 0) return body(first, size);
    body(first, builder.name(builder.index(min(depth - first, size)), {1, size},
                             {std::gcd(size, commonFactor(depth)), 0}));
  });
}

void withChannelsOf(loop::Builder& builder, const Contraction& contraction, const TileShape& tile,
                    DimExpr block, const std::function<void(const std::vector<Strip>&)>& body) {
  const int64_t width = tile.channels();
  const int lanes = tile.lanes;
  const DimExpr wholeBlocks = floorDiv(contraction.channels, width);
  const auto whole = [&] { body(loop::stripsFor(block * width, width, lanes)); };
  const DimExpr remainder = mod(contraction.channels, width);
  if (remainder == 0) return whole();
  builder.when(atMost(block + 1, wholeBlocks), whole, [&] {
    const DimExpr first = wholeBlocks * width;
    const std::optional<int64_t> count = remainder.constant();
    if (!count) return builder.forStrips(first, contraction.channels, lanes, 1, body);
    std::vector<Strip> strips = loop::stripsFor(first, *count, lanes);
    // A narrower vector needs no mask. Beside wider ones, it would need a broadcast of its own.
    if (contraction.isDepthwise || strips.size() == 1) {
      const auto inUse = static_cast<unsigned>(strips.back().count.range().max);
      strips.back().lanes = static_cast<int>(std::bit_ceil(inUse));
    }
    body(strips);
  });
}

Contraction sliceOf(Contraction contraction, DimExpr first, DimExpr length) {
  contraction.inputOffset = contraction.inputOffset + first * contraction.inputDepthStride;
  contraction.weightOffset = contraction.weightOffset + first * contraction.layout.panelWidth;
  contraction.depth = length;
  return contraction;
}

std::vector<PrefetchStream> shareOfWeights(loop::Builder& builder, const Contraction& contraction,
                                           DimExpr offset, int64_t panels, DimExpr number,
                                           DimExpr tiles) {
  const auto from = [&](DimExpr panel, DimExpr within, DimExpr perStep) {
    const DimExpr start = builder.name(offset + panel * contraction.panelStride + within);
    return PrefetchStream{
        builder.address(builder.buffer(contraction.weightBuffer), contraction.types.right, start),
        contraction.types.right, perStep, true};
  };
  if (tiles.range().min < panels) {
    const int64_t share = piecesOf(panels, tiles.range().min);
    const DimExpr first = builder.name(min(number * share, panels - share));
    return mapTo(sequence(0, share),
                 [&](int64_t i) { return from(first + i, 0, contraction.layout.panelWidth); });
  }
  // Prefetches hold up the tile's own loads, and less so the thinner they are spread.
  constexpr int64_t kMostParts = 4;
  const DimExpr parts = builder.name(min(floorDiv(tiles, panels), kMostParts));
  const DimExpr step = builder.name(floorDiv(contraction.layout.panelWidth - 1, parts) + 1);
  const DimExpr own = builder.name(min(number, parts * panels - 1));
  return {from(mod(own, panels), floorDiv(own, panels) * contraction.depth * step, step)};
}

loop::Refs PartialSums::plus(loop::Builder& builder, const Tile& tile,
                             const loop::Refs& sums) const {
  loop::Refs totals;
  forPartialSums(builder, *this, tile, [&](loop::Address at, int lanes) {
    const loop::Ref partial = builder.load(at, dtype, lanes, lanes);
    totals.push_back(builder.apply(ScalarOp::Add, {sums[totals.size()], partial}));
  });
  return totals;
}

void PartialSums::store(loop::Builder& builder, const Tile& tile, const loop::Refs& sums) const {
  auto sum = sums.begin();
  forPartialSums(builder, *this, tile,
                 [&](loop::Address at, int lanes) { builder.store(*sum++, at, lanes); });
}

}  // namespace pirc::cpu
