#include "codegen/cpu/gemm/row_packer.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/tile_emitter.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;

RowPacker::RowPacker(Scheduling& scheduling, const GemmPlan& plan, const TileForm& form, Ref rows)
    : builder_(scheduling.builder),
      plan_(plan),
      contraction_(plan.contraction),
      multiplier_(form.multiplier),
      rows_(rows),
      stored_(contraction_.types.left),
      packed_(multiplier_.leftType()),
      lanes_(multiplier_.ofMatrices()
                 ? multiplier_.depth()
                 : scheduling.unit.bytes / static_cast<int>(sizeOf(multiplier_.inputType()))) {
  // What is not converted moves as bits.
  if (stored_ == packed_) stored_ = packed_ = multiplier_.inputType();
}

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
  const int64_t together = neighbouringTaps();
  const auto packTaps = [&](DimExpr taps, DimExpr firstStep, int64_t count) {
    forLines(chunk, [&](const Line& line) {
      builder_.loop(0, taps, together, [&](DimExpr tap) {
        builder_.loop(line.begin, line.end, 1, [&](DimExpr column) {
          const Point pixel = line.point.at(plan_.inputs.axes.back().index, column);
          const Address to = builder_.advance(rowAt(column + line.shift + firstRow), packed_,
                                              tap * tapDepth * spread);
          if (together > 1) return packNeighbours(pixel, firstTap + tap, to);
          packTap(pixel, firstTap + tap, chunk.group * depth + firstStep, count, to);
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

Dims RowPacker::positionsOf(const Point& pixel, DimExpr tap) {
  Dims positions(contraction_.windows.size());
  for (size_t axis = positions.size(); axis-- > 0;) {
    const WindowAxis& window = contraction_.windows[axis];
    const DimExpr own = builder_.name(axis == 0 ? tap : mod(tap, window.taps));
    tap = builder_.name(floorDiv(tap, window.taps));
    const DimExpr output = substitute(contraction_.outputAxisOf(axis).index, pixel.indices);
    positions[axis] = window.start(output) + own * window.dilation;
  }
  return positions;
}

Address RowPacker::inputAt(const Point& pixel, const Dims& positions, DimExpr channel) {
  const Dims strides = mapTo(contraction_.windows, std::mem_fn(&WindowAxis::inputStride));
  return builder_.address(
      builder_.buffer(contraction_.inputBuffer), stored_,
      substitute(contraction_.inputOffset, pixel.indices) + offsetOf(positions, strides) + channel);
}

void RowPacker::packTap(const Point& pixel, DimExpr tap, DimExpr channel, int64_t count,
                        Address to) {
  const Dims positions = positionsOf(pixel, tap);
  Ref inside = loop::kNone;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const WindowAxis& window = contraction_.windows[axis];
    if (window.staysInside(1, 0, window.reach())) continue;
    const Ref here = builder_.within(positions[axis], window.inputSize);
    inside = inside == loop::kNone ? here : builder_.apply(ScalarOp::And, {inside, here});
  }
  const Address input = inputAt(pixel, positions, channel);
  copy(orPadding(builder_, contraction_, input, inside, channel, count), to, count);
}

// With few channels, a row of taps that lies in one piece is copied as one.
int64_t RowPacker::neighbouringTaps() const {
  constexpr int64_t kFewChannels = 16;
  if (contraction_.windows.empty() || multiplier_.ofMatrices()) return 1;
  const WindowAxis& across = contraction_.windows.back();
  const bool isOnePiece =
      across.dilation == 1 && across.inputStride == contraction_.depth && contraction_.groups == 1;
  const bool isWorthwhile =
      plan_.tapDepth <= kFewChannels && plan_.sliceDepth % (across.taps * plan_.tapDepth) == 0;
  return isOnePiece && isWorthwhile ? across.taps : 1;
}

void RowPacker::packNeighbours(const Point& pixel, DimExpr firstTap, Address to) {
  const WindowAxis& across = contraction_.windows.back();
  const int64_t depth = *contraction_.depth.constant(), tapDepth = plan_.tapDepth;
  const Dims positions = positionsOf(pixel, firstTap);
  std::vector<Condition> inside = {atMost(positions.back() + across.taps, across.inputSize)};
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    inside.insert(inside.end(),
                  {atLeast(positions[axis], 0),
                   atMost(positions[axis] + 1, contraction_.windows[axis].inputSize)});
  }
  const auto asOne = [&] {
    const Address from = inputAt(pixel, positions, 0);
    if (depth == tapDepth) return copy(from, to, across.taps * depth);
    // A shuffle spreads some taps, and puts zeros between them.
    constexpr int kLanes = 16;
    for (int64_t tap = 0; tap < across.taps; tap += kLanes / tapDepth) {
      const int64_t taps = std::min(kLanes / tapDepth, across.taps - tap);
      const Ref value = builder_.load(builder_.advance(from, stored_, tap * depth), stored_, kLanes,
                                      taps * depth);
      std::vector<int> picks(kLanes, kLanes);
      for (int i = 0; i < taps * depth; ++i) picks[i / depth * tapDepth + i % depth] = i;
      const Ref spread = builder_.shuffle(value, builder_.zero({stored_, kLanes}), picks);
      builder_.store(converted(spread), builder_.advance(to, packed_, tap * tapDepth),
                     taps * tapDepth);
    }
  };
  builder_.when(allOf(inside), asOne, [&] {
    builder_.loop(0, across.taps, 1, [&](DimExpr tap) {
      packTap(pixel, firstTap + tap, 0, depth, builder_.advance(to, packed_, tap * tapDepth));
    });
  });
}

Ref RowPacker::converted(Ref input) {
  return stored_ == packed_ ? input : multiplier_.convertInput(builder_, input);
}

// Zeros fill up the last group.
void RowPacker::copy(Address from, Address to, int64_t count) {
  constexpr int kUnrolledVectors = 4;
  const int64_t interleave = contraction_.layout.interleave;
  const int64_t spread = multiplier_.ofMatrices() ? 2 : 1;
  builder_.forStrips(0, count, lanes_, kUnrolledVectors, [&](const std::vector<Strip>& strips) {
    for (const Strip& strip : strips) {
      const int64_t filled = piecesOf(*strip.count.constant(), interleave) * interleave;
      const auto lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(filled)));
      const Ref value =
          builder_.load(builder_.advance(from, stored_, strip.first), stored_, lanes, strip.count);
      builder_.store(converted(value), builder_.advance(to, packed_, strip.first * spread), filled);
    }
  });
}

}  // namespace pirc::cpu
