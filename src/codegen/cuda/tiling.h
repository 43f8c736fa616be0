// How a matmul or dense convolution is cut into the work of single blocks.
#pragma once

#include "symbolic/condition.h"
#include "target/target.h"

namespace pirc::cuda {

// `batches` products of `rows` by `depth` and `depth` by `columns`.
struct ProductSizes {
  DimExpr batches, rows, columns, depth;
};

// Up to so many rows, the time goes into reading the weights.
inline constexpr int64_t kFewRows = 8;

struct Tiling {
  enum class Kind { FewRows, Large, Small };
  Kind kind;
  int64_t rows, columns, threads;
  // The depth of one step, in vectors of the cores' factors.
  int stepVectors = 0;
  // The blocks that split the depth of one tile, and the depth that each takes.
  DimExpr parts = 1, partDepth;
  // The sizes for which it is the best, if no earlier tiling is.
  Condition condition;

  // The tiles along a row that neighbouring blocks take. They go down this band before the next, so
  // that its weights stay in the cache.
  DimExpr bandWidth(const ProductSizes& sizes) const;
  // For the sums of all blocks, where the depth is split.
  int64_t scratchBytes(DType sums, const ProductSizes& sizes) const;
};

// What the choice depends on, beside the sizes.
struct TilingLimits {
  DType sums;
  // Nothing for the ordinary cores.
  std::optional<Precision> tensorCores;
  int64_t panelWidth;
  // Whether the left factor comes in such short vectors that a thread needs many for one step.
  bool hasShortVectors;
};

// The tensor cores that multiply these factors, on the architectures that have them.
std::optional<Precision> tensorCoresFor(const ContractionTypes& types, Precision precision);

Tiling fewRowsTiling(const ProductSizes& sizes, const TilingLimits& limits);
// The same where the right factor has `bits` for each weight. A block takes up to `rows` at once.
Tiling groupedRowsTiling(const ProductSizes& sizes, const TilingLimits& limits, int bits,
                         int64_t rows);
// Nothing if no sizes would gain by one.
std::optional<Tiling> largeTiling(const ProductSizes& sizes, const TilingLimits& limits);
Tiling smallTiling(const ProductSizes& sizes, const TilingLimits& limits);

}  // namespace pirc::cuda
