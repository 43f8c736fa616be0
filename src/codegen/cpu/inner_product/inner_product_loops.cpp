#include "codegen/cpu/inner_product/inner_product_loops.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/blocking.h"
#include "support/text.h"

namespace pirc::cpu {

using loop::Ref;
using loop::Refs;

InnerProductLoops::InnerProductLoops(Scheduling& scheduling, const InnerProductPlan& plan,
                                     bool isInChain)
    : builder_(scheduling.builder),
      plan_(plan),
      contraction_(scheduling.kernel, scheduling.body, scheduling.views),
      run_(contraction_, scheduling.body, isInChain, /*mustBeRow=*/true),
      epilogue_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
      packed_(builder_.sharedScratch(plan.packedBytes())) {}

DimExpr InnerProductLoops::weightOffset(const Point& outer, DimExpr group) const {
  return substitute(contraction_.weightOffset, outer.indices) +
         group * contraction_.weightGroupStride;
}

// Along the last axis, it gives the first of each `together`.
void InnerProductLoops::forTaps(const Dims& taps, int64_t together,
                                const std::function<void(const Dims&)>& body) {
  const std::vector<WindowAxis>& windows = contraction_.windows;
  if (taps.size() == windows.size()) return body(taps);
  const int64_t step = taps.size() + 1 == windows.size() ? together : 1;
  builder_.loop(0, windows[taps.size()].taps, step, [&](DimExpr tap) {
    Dims longer = taps;
    longer.push_back(tap);
    forTaps(longer, together, body);
  });
}

loop::Address InnerProductLoops::packedAt(const Dims& taps, DimExpr laterTap, DimExpr first,
                                          DimExpr channel) {
  DimExpr tap = 0;
  for (size_t axis = 0; axis < taps.size(); ++axis) {
    tap = tap * contraction_.windows[axis].taps + taps[axis];
  }
  return builder_.address(
      packed_, plan_.product.right,
      ((tap + laterTap) * plan_.paddedDepth() + first) * plan_.channels + channel * plan_.step());
}

void InnerProductLoops::packWeights(DimExpr offset) {
  const PackedLayout& layout = contraction_.layout;
  const DType from = contraction_.types.right, to = plan_.product.right;
  const auto interleave = static_cast<int>(layout.interleave);
  const int step = plan_.step();
  const Dims strides = mapTo(contraction_.windows, std::mem_fn(&WindowAxis::weightStride));
  const auto packStrip = [&](const Dims& taps, const Strip& strip, DimExpr channel) {
    const loop::Address source =
        builder_.address(builder_.buffer(contraction_.weightBuffer), from,
                         offset + offsetOf(taps, strides) + strip.first * layout.panelWidth +
                             layout.offsetOf(0, channel, contraction_.panelStride));
    const loop::Address destination = packedAt(taps, 0, strip.first, channel);
    if (strip.count != step) builder_.store(builder_.zero({to, step}), destination, step);
    for (int64_t row = 0; row < *strip.count.constant(); row += interleave) {
      const Ref weights = builder_.load(builder_.advance(source, from, row * layout.panelWidth),
                                        from, interleave, interleave);
      builder_.store(builder_.cast(weights, to), builder_.advance(destination, to, row),
                     interleave);
    }
  };
  forTaps({}, 1, [&](const Dims& taps) {
    builder_.forStrips(0, plan_.depth, step, 1, [&](const std::vector<Strip>& strips) {
      builder_.loop(0, plan_.channels, 1,
                    [&](DimExpr channel) { packStrip(taps, strips[0], channel); });
    });
  });
}

// The last tile moves back until it fits. A pixel gets the same bits in a tile of any length.
void InnerProductLoops::emit(const Point& outer, DimExpr group, DimExpr begin, DimExpr end) {
  const auto cover = [&](int pixels) {
    builder_.loop(begin, end, pixels, [&](DimExpr first) {
      const Ref moved = builder_.index(min(first, end - pixels));
      emitTile({outer, group, builder_.name(moved, rangeBetween(0, max(run_.length, 2))), pixels});
    });
  };
  if (plan_.pixels == 1) return cover(1);
  builder_.when(
      atLeast(end - begin, plan_.pixels), [&] { cover(plan_.pixels); }, [&] { cover(1); });
}

std::vector<InnerProductLoops::Column> InnerProductLoops::columnsOf(const Row& row,
                                                                    const Dims& taps) {
  const std::vector<WindowAxis>& windows = contraction_.windows;
  const DimExpr firstChannel = row.group * plan_.depth;
  const auto inputOf = [&](int64_t pixel, int64_t laterTap) {
    const Point point = row.outer.at(run_.axes[0].index, row.first + pixel);
    DimExpr offset = substitute(contraction_.inputOffset, point.indices) + firstChannel;
    Ref inside = loop::kNone;
    for (size_t axis = 0; axis < windows.size(); ++axis) {
      const WindowAxis& window = windows[axis];
      const bool isLast = axis + 1 == windows.size();
      const int64_t later = isLast ? laterTap * window.dilation : 0;
      const DimExpr position =
          window.start(substitute(contraction_.outputAxisOf(axis).index, point.indices)) +
          taps[axis] * window.dilation + later;
      offset = offset + position * window.inputStride;
      const int64_t lowest = isLast ? pixel * window.step + later : 0;
      const int64_t spread = isLast && plan_.tapsTogether > 1 ? 0 : window.reach();
      if (window.staysInside(isLast ? row.pixels : 1, lowest, lowest + spread)) continue;
      const Ref here = builder_.within(position, window.inputSize);
      inside = inside == loop::kNone ? here : builder_.apply(ScalarOp::And, {inside, here});
    }
    const loop::Address own = builder_.address(builder_.buffer(contraction_.inputBuffer),
                                               contraction_.types.left, offset);
    return orPadding(builder_, contraction_, own, inside, firstChannel, plan_.depth);
  };
  std::map<int64_t, Column> byPosition;
  for (int64_t pixel = 0; pixel < row.pixels; ++pixel) {
    for (int64_t tap = 0; tap < plan_.tapsTogether; ++tap) {
      const int64_t position =
          windows.empty() ? pixel : pixel * windows.back().step + tap * windows.back().dilation;
      Column& column = byPosition[position];
      if (column.readers.empty()) column.input = inputOf(pixel, tap);
      column.readers.emplace_back(pixel, tap);
    }
  }
  return mapTo(byPosition, [](const auto& entry) { return entry.second; });
}

// Whichever factors are fewer stay in registers, and the others are loaded as they are needed.
void InnerProductLoops::addStrip(const Row& row, const Dims& taps, std::span<const Column> columns,
                                 const Strip& strip, const Accumulators& sums) {
  const DType left = contraction_.types.left;
  const int step = plan_.step();
  const int64_t channelsTogether =
      plan_.tapsTogether > 1 || plan_.channels <= row.pixels ? plan_.channels : 1;
  for (int64_t first = 0; first < plan_.channels; first += channelsTogether) {
    const Refs weights = mapTo(sequence(0, plan_.tapsTogether * channelsTogether), [&](int64_t i) {
      const loop::Address at =
          packedAt(taps, i / channelsTogether, strip.first, first + i % channelsTogether);
      return builder_.load(at, plan_.product.right, step, step);
    });
    for (const Column& column : columns) {
      const Ref input = builder_.cast(
          builder_.load(builder_.advance(column.input, left, strip.first), left, step, strip.count),
          plan_.product.left);
      for (const auto& [pixel, tap] : column.readers) {
        for (int64_t channel = 0; channel < channelsTogether; ++channel) {
          const size_t sum = pixel * plan_.channels + first + channel;
          const Ref factor = weights[tap * channelsTogether + channel];
          sums.set(sum, builder_.pin(plan_.product.addTo(builder_, sums.get(sum), input, factor)));
        }
      }
    }
  }
}

void InnerProductLoops::emitTile(const Row& row) {
  const DType accumulator = contraction_.types.accumulator;
  const int step = plan_.step();
  const bool inBlocks =
      isFloat(accumulator) && plan_.taps * plan_.paddedDepth() / step > kMaxUnblockedProducts;
  const int64_t block = inBlocks ? kProductBlock / plan_.tapsTogether * step : plan_.paddedDepth();
  const Refs zeros(row.pixels * plan_.channels, builder_.zero({accumulator, plan_.lanes}));
  const Accumulators sums(builder_, zeros, inBlocks);
  forTaps({}, plan_.tapsTogether, [&](const Dims& taps) {
    const std::vector<Column> columns = columnsOf(row, taps);
    const int64_t whole = plan_.depth / step * step;
    forSlices(builder_, whole, block, [&](DimExpr start, DimExpr length) {
      builder_.loop(start, start + length, step, [&](DimExpr first) {
        addStrip(row, taps, columns, {first, step, step}, sums);
      });
      if (inBlocks) sums.endBlock();
    });
    if (whole == plan_.depth) return;
    addStrip(row, taps, columns, {whole, step, plan_.depth - whole}, sums);
    if (inBlocks) sums.endBlock();
  });
  storeTile(row, sums.results());
}

// A vector with the sum of each one's lanes. Each sum has the same order, however many there are.
Ref InnerProductLoops::sumLanes(Refs vectors) {
  const auto count = static_cast<int>(std::bit_ceil(vectors.size()));
  vectors.resize(count, vectors.back());
  const auto addPairs = [&](Ref a, Ref b, int lanes) {
    const auto everyOther = [&](int first) {
      if (lanes == 1) return builder_.extract(a, first);
      return builder_.shuffle(a, b, mapTo(sequence(0, lanes), [&](int64_t lane) {
                                return static_cast<int>(2 * lane) + first;
                              }));
    };
    const Ref even = everyOther(0);
    return builder_.apply(ScalarOp::Add, {even, everyOther(1)});
  };
  for (; vectors.size() > 1; vectors.resize(vectors.size() / 2)) {
    for (size_t i = 0; i < vectors.size() / 2; ++i) {
      vectors[i] = addPairs(vectors[2 * i], vectors[2 * i + 1], plan_.lanes);
    }
  }
  for (int lanes = plan_.lanes / 2; lanes >= count; lanes /= 2) {
    vectors[0] = addPairs(vectors[0], vectors[0], lanes);
  }
  return vectors[0];
}

// The epilogue's lanes go along the pixels or along the channels, whichever are more.
void InnerProductLoops::storeTile(const Row& row, const Refs& sums) {
  const bool alongPixels = row.pixels > plan_.channels;
  const DimExpr pixelIndex = run_.axes[0].index, channelIndex = contraction_.channelAxis.index;
  const DimExpr firstChannel = row.group * plan_.channels;
  for (int64_t line = 0; line < (alongPixels ? plan_.channels : row.pixels); ++line) {
    const Point point = alongPixels ? row.outer.at(channelIndex, firstChannel + line)
                                    : row.outer.at(pixelIndex, row.first + line);
    for (Strip strip : loop::stripsFor(0, alongPixels ? row.pixels : plan_.channels, plan_.lanes)) {
      const int64_t first = *strip.first.constant();
      const Ref totals = sumLanes(mapTo(sequence(0, *strip.count.constant()), [&](int64_t i) {
        return sums[alongPixels ? (first + i) * plan_.channels + line
                                : line * plan_.channels + first + i];
      }));
      strip.first = strip.first + (alongPixels ? row.first : firstChannel);
      strip.lanes = builder_.typeOf(totals).lanes;
      epilogue_.store(point.across(alongPixels ? pixelIndex : channelIndex, strip), totals);
    }
  }
}

}  // namespace pirc::cpu
