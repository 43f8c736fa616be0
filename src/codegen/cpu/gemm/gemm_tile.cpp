#include "codegen/cpu/gemm/gemm_tile.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/accumulators.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;
using loop::Refs;

namespace {

int partsOf(const Multiplier& multiplier) {
  return multiplier.ofMatrices() ? 2 : multiplier.stride() / multiplier.depth();
}

// Between vectors of two rows, and the two squares that they form. It is its own inverse.
void swapSquares(loop::Builder& builder, Refs& sums, size_t vectors) {
  for (size_t row = 0; row < sums.size(); row += 2 * vectors) {
    for (size_t i = row; i < row + vectors; ++i) {
      const Ref upper = sums[i], lower = sums[i + vectors];
      sums[i] = builder.shuffle(upper, lower, {0, 1, 4, 5});
      sums[i + vectors] = builder.shuffle(upper, lower, {2, 3, 6, 7});
    }
  }
}

}  // namespace

BlockWeights::BlockWeights(loop::Builder& builder, const GemmPlan& plan, const TileForm& form,
                           const std::vector<Strip>& channels, DimExpr offset, DimExpr depth,
                           Ref scratch)
    : builder_(builder),
      contraction_(plan.contraction),
      form_(form),
      channels_(channels),
      scratch_(scratch) {
  panels_ = mapTo(channels, [&](const Strip& strip) {
    return builder.address(
        builder.buffer(contraction_.weightBuffer), contraction_.types.right,
        offset + contraction_.layout.offsetOf(0, strip.first, contraction_.panelStride));
  });
  if (!form.packsWeights) return;
  builder.loop(0, depth, form.multiplier.stride(), [&](DimExpr step) {
    for (size_t vector = 0; vector < channels.size(); ++vector) {
      int part = 0;
      for (const Ref operand : arranged(step, vector)) {
        builder.store(operand, packedAt(step, vector, part++), elementsIn(vector));
      }
    }
  });
}

Address BlockWeights::storedAt(DimExpr step, size_t vector) const {
  return builder_.advance(panels_[vector], contraction_.types.right,
                          step * contraction_.layout.panelWidth);
}

Refs BlockWeights::arranged(DimExpr step, size_t vector) const {
  const int64_t interleave = contraction_.layout.interleave;
  const int lanes = channels_[vector].lanes;
  const Refs words = mapTo(sequence(0, form_.multiplier.stride() / interleave), [&](int64_t i) {
    return builder_.load(storedAt(step + i * interleave, vector), DType::Int32, lanes, lanes);
  });
  return form_.multiplier.arrange(builder_, words);
}

int BlockWeights::elementsIn(size_t vector) const {
  return channels_[vector].lanes * form_.multiplier.stride() / partsOf(form_.multiplier);
}

// In the order in which a tile reads them.
Address BlockWeights::packedAt(DimExpr step, size_t vector, int part) const {
  const int64_t vectors = std::ssize(channels_);
  return builder_.address(scratch_, form_.multiplier.weightType(),
                          step * (vectors * channels_[0].lanes) +
                              (part * vectors + static_cast<int64_t>(vector)) * elementsIn(0));
}

Ref BlockWeights::at(DimExpr step, size_t vector, int part) const {
  if (!form_.packsWeights) return arranged(step, vector)[part];
  return builder_.load(packedAt(step, vector, part), form_.multiplier.weightType(),
                       elementsIn(vector), elementsIn(vector));
}

// The hardware follows the one stream of packed weights by itself.
void BlockWeights::prefetch(DimExpr step) const {
  constexpr int64_t kGroupsAhead = 6;
  if (form_.packsWeights) return;
  for (size_t vector = 0; vector < channels_.size(); ++vector) {
    if (vector * channels_[0].lanes * sizeof(int32_t) % kCacheLineBytes != 0) continue;
    builder_.prefetch(storedAt(step + kGroupsAhead * contraction_.layout.interleave, vector),
                      loop::Cache::First);
  }
}

Refs multiplyTile(loop::Builder& builder, const TileForm& form, const Tile& tile,
                  const TileRows& rows, const BlockWeights& weights, DimExpr depth, Refs sums) {
  const Multiplier& multiplier = form.multiplier;
  const size_t vectors = tile.channels.size();
  const int together = multiplier.ofMatrices() ? 2 : 1, parts = partsOf(multiplier);
  if (multiplier.ofMatrices()) swapSquares(builder, sums, vectors);
  const Accumulators totals(builder, sums, /*inBlocks=*/false);

  const auto inputAt = [&](int pixel, DimExpr step) {
    const DType dtype = multiplier.inputType();
    const int count = multiplier.depth() * together;
    return builder.load(builder.advance(rows.first, dtype, pixel * rows.stride + step * together),
                        dtype, count, count);
  };
  // `count` parts from `first` on, which all take the same input.
  const auto multiplyParts = [&](DimExpr step, int first, int count) {
    Refs operands;
    for (int part = first; part < first + count; ++part) {
      for (size_t vector = 0; vector < vectors; ++vector) {
        operands.push_back(weights.at(step, vector, part));
      }
    }
    for (int pixel = 0; pixel < form.pixels; pixel += together) {
      const Ref input = inputAt(pixel, step + int64_t{first} * multiplier.depth());
      for (size_t i = 0; i < operands.size(); ++i) {
        const size_t sum = pixel * vectors + i;
        const Ref next = multiplier.multiplyAdd(builder, totals.get(sum), input, operands[i]);
        // LLVM would make all the products first, and spill them.
        totals.set(sum, multiplier.needsTemporary() ? builder.pin(next) : next);
      }
    }
  };

  // The loop is unrolled until its own instructions no longer count.
  constexpr int64_t kProductsInLoop = 48, kMostUnrolled = 4;
  const int64_t stride = multiplier.stride();
  int64_t unroll = std::clamp<int64_t>(kProductsInLoop / (std::ssize(sums) * parts / together), 1,
                                       kMostUnrolled);
  while (commonFactor(depth) % (unroll * stride) != 0 && unroll > 1) --unroll;
  builder.loop(0, depth, unroll * stride, [&](DimExpr first) {
    for (const PrefetchStream& stream : tile.streams) {
      builder.prefetch(builder.advance(stream.start, stream.dtype, first * stream.perStep),
                       loop::Cache::Second,
                       unroll * stride * stream.perStep.range().max *
                           static_cast<int64_t>(sizeOf(stream.dtype)));
    }
    for (int64_t i = 0; i < unroll; ++i) {
      const DimExpr step = first + i * stride;
      if (!tile.weightsFitFirstLevel) weights.prefetch(step);
      for (int part = 0; part < parts; part += together) multiplyParts(step, part, together);
    }
  });
  sums = totals.results();
  if (multiplier.ofMatrices()) swapSquares(builder, sums, vectors);
  return sums;
}

}  // namespace pirc::cpu
