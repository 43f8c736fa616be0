#include "codegen/cpu/contraction/tile_shape.h"

#include <limits>

#include "support/arithmetic.h"

namespace pirc::cpu {
namespace {

// What is assumed of a size that only the run knows.
constexpr int64_t kUsualLength = 64;

// The size of the pieces, if `total` is cut into as few and as equal ones as `largest` allows.
int evenPiece(int64_t total, int64_t largest) {
  return static_cast<int>(piecesOf(total, piecesOf(total, largest)));
}

// Tiles for each pixel. The last tile of a run overlaps the one before it.
double tilesPerPixel(DimExpr run, int64_t tilePixels) {
  const std::optional<int64_t> length = run.constant();
  if (length) {
    return static_cast<double>(piecesOf(*length, tilePixels)) / static_cast<double>(*length);
  }
  return 1.0 / static_cast<double>(tilePixels) + 0.5 / kUsualLength;
}

TileShape denseTile(int64_t vectors, int lanes, DimExpr pixels, bool scattered,
                    const VectorUnit& unit) {
  // x86-64 has fifteen registers for pointers and counters.
  const int64_t mostPixels = std::min<int64_t>(scattered ? 10 : 12, pixels.range().max);
  constexpr int64_t kMostVectors = 8;
  const int temporaries = unit.hasFma ? 1 : 2;
  TileShape best = {1, 1, lanes};
  double bestTime = std::numeric_limits<double>::infinity();
  for (int across = 1; across <= std::min(vectors, kMostVectors); ++across) {
    for (int down = 1; down <= mostPixels; ++down) {
      // The weights of one step stay in registers too, unless each is used once.
      if (down * across + (down > 1 ? across : 1) + temporaries > unit.registers) break;
      // With fewer registers to spare, LLVM spills in an unrolled loop.
      if (4 * down * across > 3 * unit.registers) break;
      const int64_t wholeBlocks = vectors / across;
      const double time = (static_cast<double>(wholeBlocks) * stepTime(down, across) +
                           stepTime(down, vectors % across)) *
                          tilesPerPixel(pixels, down);
      if (time < bestTime) {
        bestTime = time;
        best = {down, across, lanes};
      }
    }
  }
  return best;
}

// Eight sums, which leaves room for a row of weights. Rows are often short, and so is the tile. But
// neighbouring tiles both widen the columns that they share, so a known row of narrow inputs gets
// longer ones.
TileShape depthwiseTile(int64_t vectors, int lanes, DimExpr pixels, bool widens,
                        const VectorUnit& unit) {
  // At this stride, pixels compete for a few sets of the first-level cache. A tile that is two
  // cache lines wide has twice as many.
  constexpr int64_t kCrowdingBytes = 512;
  const bool isCrowded = unit.hasFewRegisters() && vectors * unit.bytes % kCrowdingBytes == 0;
  const int across = vectors == 1 ? 1 : isCrowded ? 4 : 2;
  const bool isLong = vectors == 1 || (widens && pixels.constant() && !unit.hasFewRegisters());
  const int down = isLong ? 8 : isCrowded ? 3 : 4;
  const int64_t longest = pixels.range().max;
  return {longest <= kUsualLength ? evenPiece(longest, down) : down, across, lanes};
}

}  // namespace

// The last terms favour tiles that load less, weights above all, since those come from further
// away.
double stepTime(int64_t pixels, int64_t vectors, int64_t sumsInFlight) {
  if (vectors == 0) return 0;
  const int64_t bound = std::max({pixels * vectors, pixels + vectors, sumsInFlight});
  return static_cast<double>(bound) + 0.5 * static_cast<double>(vectors) +
         0.15 * static_cast<double>(pixels);
}

TileShape chooseTile(const Contraction& contraction, DimExpr pixels, bool scattered,
                     const VectorUnit& unit) {
  // A vector must lie within one panel.
  const DimExpr useful = contraction.isDepthwise ? contraction.channels
                                                 : std::min(contraction.channels.range().max,
                                                            contraction.layout.panelWidth);
  const int lanes = unit.lanesFor(contraction.types.accumulator, useful);
  const int64_t vectors = piecesOf(contraction.channels.constant().value_or(kUsualLength), lanes);
  if (!contraction.isDepthwise) return denseTile(vectors, lanes, pixels, scattered, unit);
  const bool widens = contraction.types.left != contraction.types.accumulator;
  return depthwiseTile(vectors, lanes, pixels, widens, unit);
}

}  // namespace pirc::cpu
