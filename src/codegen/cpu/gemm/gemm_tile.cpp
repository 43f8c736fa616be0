#include "codegen/cpu/gemm/gemm_tile.h"

#include <numeric>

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

Refs BlockWeights::productsOfZeros(DimExpr depth) const {
  const Multiplier& multiplier = form_.multiplier;
  const Ref zeros = multiplier.convertInput(
      builder_, builder_.zero({contraction_.types.left, multiplier.depth()}));
  const auto zeroFor = [&](const Strip& strip) {
    return builder_.zero({DType::Int32, strip.lanes});
  };
  const Accumulators sums(builder_, mapTo(channels_, zeroFor), /*inBlocks=*/false);
  builder_.loop(0, depth, multiplier.stride(), [&](DimExpr step) {
    for (size_t vector = 0; vector < channels_.size(); ++vector) {
      sums.set(vector,
               multiplier.multiplyAdd(builder_, sums.get(vector), zeros, at(step, vector, 0)));
    }
  });
  return sums.results();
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

  // The loop is unrolled until its own instructions no longer count.
  constexpr int kMostUnrolled = 4;
  const int productsInLoop = multiplier.needsTemporary() ? 24 : 48;
  const int64_t stride = multiplier.stride();
  const int inputsInStep = parts / together;
  int64_t unroll =
      std::clamp<int64_t>(productsInLoop / (std::ssize(sums) * inputsInStep), 1, kMostUnrolled);
  if (multiplier.mostInputsInLoad() > 1) {
    unroll = std::max(multiplier.mostInputsInLoad() / inputsInStep, 1);
  }
  while (commonFactor(depth) % (unroll * stride) != 0 && unroll > 1) --unroll;
  const int inLoad =
      std::gcd(multiplier.mostInputsInLoad(), static_cast<int>(unroll) * inputsInStep);

  // Multiplies each pixel's input of this number within the iteration.
  std::vector<Refs> loaded(form.pixels);
  const auto multiplyInputs = [&](DimExpr first, int number) {
    Refs operands;
    for (int part = 0; part < together; ++part) {
      for (size_t vector = 0; vector < vectors; ++vector) {
        operands.push_back(weights.at(first + number / inputsInStep * stride, vector,
                                      number % inputsInStep + part));
      }
    }
    for (int pixel = 0; pixel < form.pixels; pixel += together) {
      if (number % inLoad == 0) {
        const DimExpr step = first + int64_t{number} * multiplier.depth();
        const Address at = builder.advance(rows.first, multiplier.inputType(),
                                           pixel * rows.stride + step * together);
        loaded[pixel] = multiplier.loadInputs(builder, at, inLoad);
      }
      for (size_t i = 0; i < operands.size(); ++i) {
        const size_t sum = pixel * vectors + i;
        const Ref next = multiplier.multiplyAdd(builder, totals.get(sum),
                                                loaded[pixel][number % inLoad], operands[i]);
        // LLVM would make all the products first, and spill them.
        totals.set(sum, multiplier.needsTemporary() ? builder.pin(next) : next);
      }
    }
  };
  builder.loop(0, depth, unroll * stride, [&](DimExpr first) {
    for (const PrefetchStream& stream : tile.streams) {
      builder.prefetch(builder.advance(stream.start, stream.dtype, first * stream.perStep),
                       loop::Cache::Second,
                       unroll * stride * stream.perStep.range().max *
                           static_cast<int64_t>(sizeOf(stream.dtype)));
    }
    for (int number = 0; number < unroll * inputsInStep; ++number) {
      if (!tile.weightsFitFirstLevel && number % inputsInStep == 0) {
        weights.prefetch(first + number / inputsInStep * stride);
      }
      multiplyInputs(first, number);
    }
  });
  sums = totals.results();
  if (multiplier.ofMatrices()) swapSquares(builder, sums, vectors);
  return sums;
}

}  // namespace pirc::cpu
