#include "codegen/cuda/tiling.h"

#include <algorithm>

#include "codegen/cuda/kernel_writer.h"
#include "ops/contractions.h"
#include "support/arithmetic.h"

namespace pirc::cuda {
namespace {

// A warp for each scheduler of a multiprocessor.
constexpr int64_t kTileThreads = 128;
// Of 128 by 128: about one for each multiprocessor of a large card.
constexpr int64_t kEnoughLargeTiles = 120;
// Below this depth, loading and storing take the time, and more blocks hide that better.
constexpr int64_t kDeep = 64;
// The last block of a tile reads the sums of all parts, one after another.
constexpr int64_t kMaxParts = 8;
// Every step divides it.
constexpr int64_t kPartAlignment = 64;

// Two tiles for each multiprocessor of a large card, or four blocks that only stream.
int64_t blocksToFillCard(Tiling::Kind kind) { return kind == Tiling::Kind::FewRows ? 528 : 264; }

DimExpr tileCount(const Tiling& tiling, const ProductSizes& sizes) {
  return sizes.batches * ceilDiv(sizes.rows, tiling.rows) * ceilDiv(sizes.columns, tiling.columns);
}

// Joining the parts costs about two microseconds, which is the time of `minPartDepth` or so.
void splitDepth(Tiling& tiling, const ProductSizes& sizes, int64_t minPartDepth,
                int64_t alignment = kPartAlignment) {
  tiling.partDepth = sizes.depth;
  if (sizes.depth.range().max < 3 * minPartDepth) return;
  const DimExpr room = floorDiv(blocksToFillCard(tiling.kind), max(tileCount(tiling, sizes), 1));
  tiling.parts = max(min(min(room, floorDiv(sizes.depth, minPartDepth)), kMaxParts), 1);
  if (tiling.parts == 1) return;
  tiling.partDepth = ceilDiv(sizes.depth, tiling.parts * alignment) * alignment;
}

int stepVectorsFor(const ProductSizes& sizes, const TilingLimits& limits) {
  const bool hasHalves = limits.tensorCores && limits.tensorCores != Precision::Tf32;
  const bool isShallow = sizes.depth.range().max <= (hasHalves ? 16 : 8);
  // Longer steps would exhaust the registers, or the shared memory.
  return isShallow || (hasHalves && limits.hasShortVectors) || sizeOf(limits.sums) > 4 ? 2 : 4;
}

// At most a quarter of the tiles' columns are past the end.
Condition fillsTiles(DimExpr columns, int64_t width) {
  return atMost(3 * ceilDiv(columns, width) * width, 4 * columns);
}

}  // namespace

int64_t Tiling::scratchBytes(DType sums, const ProductSizes& sizes) const {
  static_assert(kArrivalCounters >= 528);
  const int64_t blocks =
      std::min(blocksToFillCard(kind), (tileCount(*this, sizes) * parts).range().max);
  return blocks * rows * columns * static_cast<int64_t>(sizeOf(sums));
}

DimExpr Tiling::bandWidth(const ProductSizes& sizes) const {
  if (kind == Kind::FewRows) return 1;
  // The blocks that run at once then cover about as many rows as columns.
  constexpr int64_t kWidest = 16, kNarrowest = 4;
  const DimExpr across = ceilDiv(sizes.columns, columns);
  for (int64_t width = kWidest; across.constant() > kWidest && width >= kNarrowest; --width) {
    if (mod(across, width) == 0) return width;
  }
  return across;
}

std::optional<Precision> tensorCoresFor(const ContractionTypes& types, Precision precision) {
  if (types.accumulator != DType::Float32 && !isHalf(types.accumulator)) return std::nullopt;
  // Factors that fit in 16 bits lose nothing on tensor cores.
  for (const Precision exact : {Precision::Fp16, Precision::Bf16}) {
    if (prim::convertsExactly(types.left, factorTypeOf(exact)) &&
        prim::convertsExactly(types.right, factorTypeOf(exact))) {
      return exact;
    }
  }
  return precision == Precision::Fp32 ? std::nullopt : std::optional(precision);
}

Tiling fewRowsTiling(const ProductSizes& sizes, const TilingLimits& limits) {
  Tiling tiling = {.kind = Tiling::Kind::FewRows,
                   .rows = 1,
                   .columns = limits.panelWidth,
                   .threads = kDefaultBlockSize,
                   .condition = allOf({atMost(sizes.rows, kFewRows), atLeast(sizes.depth, kDeep)})};
  splitDepth(tiling, sizes, 512);
  return tiling;
}

Tiling groupedRowsTiling(const ProductSizes& sizes, const TilingLimits& limits, int bits,
                         int64_t rows) {
  constexpr int64_t kLargestGroup = 128;
  // In a column. The threads of a larger block then take four words each.
  constexpr int64_t kManyBits = 8192;
  const bool isDeep = sizes.depth.range().max * bits >= kManyBits;
  Tiling tiling = {.kind = Tiling::Kind::FewRows,
                   .rows = rows,
                   .columns = limits.panelWidth,
                   .threads = isDeep ? kDefaultBlockSize : kTileThreads,
                   .condition = atMost(sizes.rows, rows)};
  splitDepth(tiling, sizes, kManyBits / bits, kLargestGroup);
  return tiling;
}

// A thread of the ordinary cores holds 8 by 8 sums. A warp of the tensor cores holds up to 64 by
// 64, as with fewer it would wait for shared memory.
std::optional<Tiling> largeTiling(const ProductSizes& sizes, const TilingLimits& limits) {
  if (limits.sums != DType::Float32 && !isHalf(limits.sums)) return std::nullopt;
  // Its sums leave no registers for short vectors.
  if (limits.tensorCores && limits.hasShortVectors) return std::nullopt;
  const bool isWide = decide(fillsTiles(sizes.columns, 128)) != false;
  Tiling tiling = {.kind = Tiling::Kind::Large,
                   .rows = 128,
                   .columns = isWide && limits.tensorCores ? 128 : 64,
                   .threads = kTileThreads,
                   .stepVectors = 4,
                   .partDepth = sizes.depth};
  tiling.condition = allOf(
      {atLeast(sizes.depth, isWide ? kDeep : 4 * kDeep), fillsTiles(sizes.columns, tiling.columns),
       atLeast(tileCount(tiling, sizes) * tiling.columns, kEnoughLargeTiles * 128)});
  return tiling;
}

Tiling smallTiling(const ProductSizes& sizes, const TilingLimits& limits) {
  const int64_t narrowest = !limits.tensorCores                     ? 8
                            : limits.tensorCores == Precision::Tf32 ? 32
                                                                    : 16;
  const int64_t columns = std::min<int64_t>(sizes.columns.range().max, 4096);
  // The width that wastes least, counting the left factor's loads as 16 columns.
  const auto cost = [&](int64_t width) { return piecesOf(columns, width) * (width + 16); };
  int64_t best = 64;
  for (int64_t width = 32; width >= narrowest; width /= 2) {
    if (cost(width) < cost(best)) best = width;
  }
  Tiling tiling = {.kind = Tiling::Kind::Small,
                   .rows = best == 64 ? 64 : 128,
                   .columns = best,
                   .threads = kTileThreads,
                   .stepVectors = stepVectorsFor(sizes, limits)};
  // The tensor cores would finish a shorter step sooner than its barrier and addresses take.
  if (limits.tensorCores && best == 64 && !limits.hasShortVectors &&
      sizes.depth.range().min >= 4 * kDeep) {
    tiling.stepVectors = 8;
  }
  splitDepth(tiling, sizes, limits.tensorCores ? 192 : 64);
  return tiling;
}

}  // namespace pirc::cuda
