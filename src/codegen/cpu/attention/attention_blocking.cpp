#include "codegen/cpu/attention/attention_blocking.h"

#include "codegen/cpu/attention/online_softmax.h"
#include "support/arithmetic.h"

namespace pirc::cpu {

int64_t roomFor(DimExpr size, int64_t step) {
  return piecesOf(std::max<int64_t>(size.range().max, 1), step) * step;
}

AttentionBlocking::AttentionBlocking(const prim::Attention& op, const Core& core)
    : lanes(core.unit.bytes / static_cast<int>(sizeof(float))),
      // 12 sums of 16 registers, or 24 of 32, which leaves room for the operands of one step.
      // Without a fused multiply-add the products need registers too, and LLVM would spill.
      wide{core.unit.hasFewRegisters() ? 2 : 4, core.unit.hasFma ? 6 : 4},
      narrow{1, 12} {
  using enum DType;
  const bool hasDotProduct =
      core.unit.features.dotProductFor({BFloat16, BFloat16, Float32}).has_value();
  factorsInWord = op.mayMultiplyBFloat16() && hasDotProduct ? 2 : 1;
  keyStride = roomFor(op.depth, lanes) / factorsInWord;
  valueStride = roomFor(roomFor(op.valueDepth, narrow.columns), lanes);

  // Enough that adding a block's sums to the totals takes a few percent of the time.
  constexpr int64_t kMostKeys = 132;
  // Enough that copying a block of keys takes a few percent of the time of its products.
  constexpr int64_t kMostRows = 256;
  // The small buffers, and the alignment of all.
  constexpr int64_t kReservedBytes = 8 << 10;
  constexpr auto kWords =
      (loop::kMostScratchBytes - kReservedBytes) / static_cast<int64_t>(sizeof(float));

  const int64_t wordsForKey = keyStride + valueStride + wideRows();
  // A tile's weights, and a line of each value, stay in the first-level cache between its columns.
  const int64_t cachedKeys =
      core.caches.firstLevel * 2 / 3 / (int64_t{wide.vectors} * core.unit.bytes + kCacheLineBytes);
  const int64_t keys = std::min({kWords / 2 / wordsForKey, cachedKeys * factorsInWord, kMostKeys});
  keysInBlock = std::max<int64_t>(keys / narrow.columns, 1) * narrow.columns;
  const int64_t wordsForRow = keyStride + totalsInRow() * (OnlineSoftmax::mayBeLong(op) ? 2 : 1);
  const int64_t fitting = (kWords - keysInBlock * wordsForKey) / wordsForRow;
  rowsInTask = std::min(fitting / wideRows() * wideRows(),
                        roomFor(min(op.groupSize * op.queries, kMostRows), wideRows()));
}

}  // namespace pirc::cpu
