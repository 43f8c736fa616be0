#include "codegen/cpu/gemm/row_packer.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/tile_emitter.h"
#include "support/arithmetic.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;

RowPacker::RowPacker(Scheduling& scheduling, const GemmPlan& plan, const TileForm& form, Ref rows)
    : builder_(scheduling.builder),
      plan_(plan),
      contraction_(plan.contraction),
      multiplier_(form.multiplier),
      rows_(rows),
      lanes_(multiplier_.ofMatrices()
                 ? multiplier_.depth()
                 : scheduling.unit.bytes / static_cast<int>(sizeOf(multiplier_.inputType()))) {}

Address RowPacker::rowAt(DimExpr row) const {
  const int64_t together = multiplier_.ofMatrices() ? 2 : 1;
  const DimExpr second = builder_.name(mod(row, together));
  return builder_.address(rows_, multiplier_.inputType(),
                          (row - second) * plan_.rowStride + second * multiplier_.depth());
}

void RowPacker::pack(const Chunk& chunk, const Slice& slice, DimExpr firstRow) {
  const int64_t depth = *contraction_.depth.constant(), tapDepth = plan_.tapDepth;
  const int64_t spread = multiplier_.ofMatrices() ? 2 : 1;
  const DimExpr firstTap = builder_.name(floorDiv(slice.start, tapDepth));
  const auto packTaps = [&](DimExpr taps, DimExpr firstStep, int64_t count) {
    forLines(chunk, [&](const Line& line) {
      builder_.loop(0, taps, 1, [&](DimExpr tap) {
        builder_.loop(line.begin, line.end, 1, [&](DimExpr column) {
          const Point pixel = line.point.at(plan_.inputs.axes.back().index, column);
          const DimExpr channel = chunk.group * depth + firstStep;
          copy(source(pixel, firstTap + tap, channel, count),
               builder_.advance(rowAt(column + line.shift + firstRow), multiplier_.inputType(),
                                tap * tapDepth * spread),
               count);
        });
      });
    });
  };
  if (plan_.sliceDepth >= tapDepth) return packTaps(floorDiv(slice.length, tapDepth), 0, depth);
  const DimExpr firstStep = builder_.name(slice.start - firstTap * tapDepth);
  const auto whole = [&] { packTaps(1, firstStep, plan_.sliceDepth); };
  if (depth % plan_.sliceDepth == 0) return whole();
  builder_.when(atMost(firstStep + plan_.sliceDepth, depth), whole,
                [&] { packTaps(1, firstStep, depth % plan_.sliceDepth); });
}

void RowPacker::forLines(const Chunk& chunk, const std::function<void(const Line&)>& body) {
  const PixelRun& run = plan_.inputs;
  const DimExpr end = chunk.first + chunk.pixels;
  if (run.isRow()) return body({chunk.outer, chunk.first, end, -chunk.first});
  const DimExpr width = run.axes.back().extent, divisor = max(width, 1);
  builder_.loop(
      builder_.name(floorDiv(chunk.first, divisor)),
      builder_.name(floorDiv(builder_.name(end - 1), divisor)) + 1, 1, [&](DimExpr line) {
        const DimExpr start = builder_.name(line * width);
        body({run.pixelsFrom(builder_, chunk.outer, start, 1)[0],
              builder_.name(max(chunk.first - start, 0)),
              builder_.name(builder_.index(min(end - start, width)), rangeBetween(0, width + 1)),
              builder_.name(start - chunk.first)});
      });
}

// Taps are counted through all the axes of the window.
Address RowPacker::source(const Point& pixel, DimExpr tap, DimExpr channel, int64_t count) {
  DimExpr offset = substitute(contraction_.inputOffset, pixel.indices) + channel;
  Ref inside = loop::kNone;
  for (size_t axis = contraction_.windows.size(); axis-- > 0;) {
    const WindowAxis& window = contraction_.windows[axis];
    const DimExpr own = builder_.name(axis == 0 ? tap : mod(tap, window.taps));
    tap = builder_.name(floorDiv(tap, window.taps));
    const DimExpr output = substitute(contraction_.outputAxisOf(axis).index, pixel.indices);
    const DimExpr position = window.start(output) + own * window.dilation;
    offset = offset + position * window.inputStride;
    if (window.staysInside(1, 0, window.reach())) continue;
    const Ref here = builder_.within(position, window.inputSize);
    inside = inside == loop::kNone ? here : builder_.apply(ScalarOp::And, {inside, here});
  }
  const Address address =
      builder_.address(builder_.buffer(contraction_.inputBuffer), contraction_.types.left, offset);
  return orPadding(builder_, contraction_, address, inside, channel, count);
}

// Zeros fill up the last group.
void RowPacker::copy(Address from, Address to, int64_t count) {
  constexpr int kUnrolledVectors = 4;
  const bool converts = multiplier_.leftType() != contraction_.types.left;
  const DType packed = converts ? multiplier_.leftType() : multiplier_.inputType();
  const DType stored = converts ? contraction_.types.left : packed;
  const int64_t interleave = contraction_.layout.interleave;
  const int64_t spread = multiplier_.ofMatrices() ? 2 : 1;
  builder_.forStrips(0, count, lanes_, kUnrolledVectors, [&](const std::vector<Strip>& strips) {
    for (const Strip& strip : strips) {
      const int64_t filled = piecesOf(*strip.count.constant(), interleave) * interleave;
      const auto lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(filled)));
      const Ref value =
          builder_.load(builder_.advance(from, stored, strip.first), stored, lanes, strip.count);
      builder_.store(builder_.cast(value, packed),
                     builder_.advance(to, packed, strip.first * spread), filled);
    }
  });
}

}  // namespace pirc::cpu
