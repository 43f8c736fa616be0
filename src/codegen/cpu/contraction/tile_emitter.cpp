// Padding costs no copy and no second version of the tile. A row of pixels skips the rows of taps
// that fall outside the input; otherwise the few pointers that could stray are redirected to a run
// of zeros, or to the zero points.
#include "codegen/cpu/contraction/tile_emitter.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/accumulators.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::kNone;
using loop::Ref;
using loop::Refs;

class TileEmitter {
 public:
  TileEmitter(loop::Builder& builder, const Contraction& contraction, const Tile& tile)
      : builder_(builder),
        contraction_(contraction),
        types_(contraction.types),
        layout_(contraction.layout),
        tile_(tile) {}

  Refs add(const Refs& sums, bool inBlocks) {
    inBlocks_ = inBlocks;
    sums_.emplace(builder_, sums, inBlocks);
    forTaps({});
    return sums_->results();
  }

  Refs skipped() {
    std::vector<Condition> clipped;
    for (size_t axis = 0; axis < contraction_.windows.size(); ++axis) {
      if (!skipsAlong(axis)) continue;
      const WindowAxis& window = contraction_.windows[axis];
      const DimExpr start = windowStart(tile_.pixels[0], axis);
      clipped.insert(clipped.end(),
                     {atMost(start + 1, 0), atLeast(start + window.reach(), window.inputSize)});
    }
    if (clipped.empty() || !isFloat(types_.right)) return {};
    const auto zeroFor = [&](const Strip& strip) {
      return builder_.zero({types_.accumulator, strip.lanes});
    };
    sums_.emplace(builder_, mapTo(tile_.channels, zeroFor), false);
    builder_.when(anyOf(clipped), [&] { addSkippedTaps({}); });
    return sums_->results();
  }

 private:
  // Beyond this many, the weights of a depthwise row would not fit in registers.
  static constexpr int64_t kMostUnrolledTaps = 11;
  // The hardware's own prefetching leaves a tile that reads the second-level cache a tenth slower.
  // From 4 to 16 steps, the distance matters little.
  static constexpr int64_t kStepsAhead = 6;

  int64_t pixelCount() const { return std::ssize(tile_.pixels); }
  bool isLast(size_t axis) const { return axis + 1 == contraction_.windows.size(); }
  bool pixelsAgreeOn(size_t axis) const {
    return tile_.isRow && !isLast(axis) && !contraction_.paddingBuffer;
  }
  bool skipsAlong(size_t axis) const {
    return pixelsAgreeOn(axis) &&
           !contraction_.windows[axis].staysInside(1, 0, contraction_.windows[axis].reach());
  }

  static Dims extended(Dims taps, DimExpr tap) {
    taps.push_back(tap);
    return taps;
  }

  // Whether a vector is the first in its cache line, if each of its lanes takes so many elements.
  bool startsLine(size_t vector, DType dtype, int64_t elements = 1) const {
    return vector * tile_.channels[0].lanes * elements * sizeOf(dtype) % kCacheLineBytes == 0;
  }

  DimExpr windowStart(const Point& pixel, size_t axis) const {
    const Axis& output = contraction_.outputAxisOf(axis);
    return contraction_.windows[axis].start(substitute(output.index, pixel.indices));
  }

  DimExpr inputPosition(const Point& pixel, const Dims& taps, size_t axis) const {
    return windowStart(pixel, axis) + taps[axis] * contraction_.windows[axis].dilation;
  }

  Address inputAt(const Point& pixel, const Dims& taps, DimExpr channel) {
    DimExpr offset = substitute(contraction_.inputOffset, pixel.indices) +
                     channel * contraction_.inputDepthStride;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      offset = offset + contraction_.windows[axis].offsetOf(inputPosition(pixel, taps, axis));
    }
    return builder_.address(builder_.buffer(contraction_.inputBuffer), types_.left, offset);
  }

  Address weightsAt(const Dims& taps, DimExpr offset) {
    offset = offset + substitute(contraction_.weightOffset, tile_.pixels[0].indices) +
             tile_.group * contraction_.weightGroupStride + weightsBefore(taps);
    return builder_.address(builder_.buffer(contraction_.weightBuffer), types_.right, offset);
  }

  Address panelAt(const Dims& taps, const Strip& strip) {
    return weightsAt(taps, layout_.offsetOf(0, strip.first, contraction_.panelStride));
  }

  // `steps` along the depth, which are whole groups of interleaved rows.
  Address deeper(Address weights, DimExpr steps) {
    return builder_.advance(weights, types_.right, steps * layout_.panelWidth);
  }

  // For each lane, one group of interleaved rows.
  Ref loadWeights(Address at, int lanes, DimExpr count) {
    const auto interleave = static_cast<int>(layout_.interleave);
    return builder_.load(at, types_.right, lanes * interleave, count * interleave);
  }

  DimExpr weightsBefore(const Dims& taps) const {
    DimExpr offset = 0;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      offset = offset + taps[axis] * contraction_.windows[axis].weightStride;
    }
    return offset;
  }

  Address orPadding(Address address, Ref inside, DimExpr channel, int64_t elements) {
    return cpu::orPadding(builder_, contraction_, address, inside, channel, elements);
  }

  Ref both(Ref a, Ref b) {
    return a == kNone ? b : b == kNone ? a : builder_.apply(ScalarOp::And, {a, b});
  }

  Ref widened(Ref factor) { return builder_.cast(factor, types_.accumulator); }

  void accumulate(size_t pixel, size_t vector, Ref input, Ref weights) {
    const size_t sum = pixel * tile_.channels.size() + vector;
    const Ref before = sums_->get(sum);
    const Ref next =
        layout_.interleave > 1
            ? builder_.dot(before, input, weights)
            : builder_.apply(ScalarOp::MulAdd, {widened(input), widened(weights), before});
    sums_->set(sum, tile_.fillsRegisters ? builder_.pin(next) : next);
  }

  // The loop over the axis of taps after `taps`, or after all of them over the depth. The innermost
  // of these loops that has too many products for one block is cut into blocks.
  void forProducts(const Dims& taps, TapRange range, int64_t step,
                   const std::function<void(DimExpr)>& body) {
    DimExpr each = 1, all = contraction_.depth;
    for (size_t axis = contraction_.windows.size(); axis-- > taps.size();) {
      each = std::exchange(all, all * contraction_.windows[axis].taps);
    }
    const int64_t inOne = each.range().max;
    if (!inBlocks_ || inOne > kMaxUnblockedProducts || all.range().max <= kMaxUnblockedProducts) {
      return builder_.loop(range.begin, range.end, step, body);
    }
    const int64_t block = std::max<int64_t>(kProductBlock / (inOne * step), 1) * step;
    builder_.loop(range.begin, range.end, block, [&](DimExpr first) {
      const bool isWhole = mod(range.end - range.begin, block) == 0;
      builder_.loop(first, isWhole ? first + block : min(first + block, range.end), step, body);
      sums_->endBlock();
    });
  }

  void forTaps(const Dims& taps) {
    const size_t axis = taps.size();
    if (axis == contraction_.windows.size()) return addDenseTap(taps);
    const WindowAxis& window = contraction_.windows[axis];
    TapRange range = {0, window.taps};
    if (contraction_.isDepthwise && isLast(axis)) {
      const int64_t together = window.taps <= kMostUnrolledTaps ? window.taps : 1;
      return forProducts(taps, range, together,
                         [&](DimExpr tap) { addDepthwiseTaps(extended(taps, tap), together); });
    }
    if (skipsAlong(axis)) {
      range = tapsInside(windowStart(tile_.pixels[0], axis), window.taps, window.dilation,
                         window.inputSize);
    }
    forProducts(taps, range, 1, [&](DimExpr tap) { forTaps(extended(taps, tap)); });
  }

  void addSkippedTaps(const Dims& taps) {
    const size_t axis = taps.size();
    if (!isLast(axis)) {
      return builder_.loop(0, contraction_.windows[axis].taps, 1,
                           [&](DimExpr tap) { addSkippedTaps(extended(taps, tap)); });
    }
    std::vector<Condition> outside;
    for (size_t i = 0; i < axis; ++i) {
      const Condition here =
          contraction_.windows[i].isOutside(inputPosition(tile_.pixels[0], taps, i));
      outside.insert(outside.end(), here.parts.begin(), here.parts.end());
    }
    builder_.when(anyOf(outside), [&] {
      builder_.loop(0, contraction_.windows[axis].taps, 1,
                    [&](DimExpr tap) { addZerosTimesWeights(extended(taps, tap)); });
    });
  }

  void addZerosTimesWeights(const Dims& taps) {
    builder_.loop(0, contraction_.depth, layout_.interleave, [&](DimExpr step) {
      for (size_t vector = 0; vector < tile_.channels.size(); ++vector) {
        const Strip& strip = tile_.channels[vector];
        const Address at = contraction_.isDepthwise ? weightsAt(taps, strip.first)
                                                    : deeper(panelAt(taps, strip), step);
        const Ref weights = loadWeights(at, strip.lanes, strip.count);
        accumulate(0, vector, builder_.zero({types_.left, static_cast<int>(layout_.interleave)}),
                   weights);
      }
    });
  }

  // Whether a pixel's tap is inside the input along the axes of `taps`; kNone if it is sure to be.
  Ref tapIsInside(int64_t pixel, const Dims& taps) {
    Ref inside = kNone;
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const WindowAxis& window = contraction_.windows[axis];
      const bool isAlongRow = tile_.isRow && isLast(axis);
      const int64_t lowest = isAlongRow ? pixel * window.step : 0;
      if (pixelsAgreeOn(axis) ||
          window.staysInside(isAlongRow ? pixelCount() : 1, lowest, lowest + window.reach())) {
        continue;
      }
      const Ref here =
          builder_.within(inputPosition(tile_.pixels[pixel], taps, axis), window.inputSize);
      inside = both(inside, here);
    }
    return inside;
  }

  bool loadsWholeGroups() const {
    return contraction_.inputDepthStride == 1 && mod(contraction_.depth, layout_.interleave) == 0;
  }

  void addDenseTap(const Dims& taps) {
    std::vector<Address> inputs;
    std::vector<Ref> guards;
    for (int64_t pixel = 0; pixel < pixelCount(); ++pixel) {
      inputs.push_back(inputAt(tile_.pixels[pixel], taps, tile_.group * contraction_.depth));
      guards.push_back(tapIsInside(pixel, taps));
      if (!loadsWholeGroups()) continue;
      inputs.back() = orPadding(inputs.back(), guards.back(), tile_.group * contraction_.depth,
                                contraction_.depth.range().max);
      guards.back() = kNone;
    }
    const std::vector<Address> panels =
        mapTo(tile_.channels, [&](const Strip& strip) { return panelAt(taps, strip); });
    forDepth(taps, [&](DimExpr step) {
      std::vector<Ref> weights;
      for (size_t vector = 0; vector < panels.size(); ++vector) {
        const Address row = deeper(panels[vector], step);
        const int lanes = tile_.channels[vector].lanes;
        weights.push_back(loadWeights(row, lanes, lanes));
        if (tile_.weightsFitFirstLevel || !startsLine(vector, types_.right, layout_.interleave)) {
          continue;
        }
        builder_.prefetch(deeper(row, kStepsAhead * layout_.interleave), loop::Cache::First);
      }
      for (size_t pixel = 0; pixel < inputs.size(); ++pixel) {
        const Ref input = loadInputs(inputs[pixel], step, guards[pixel]);
        for (size_t vector = 0; vector < weights.size(); ++vector) {
          accumulate(pixel, vector, input, weights[vector]);
        }
      }
    });
  }

  // Those of one pixel that go with a group of interleaved rows.
  Ref loadInputs(Address pixel, DimExpr step, Ref inside) {
    const auto at = [&](int64_t i) {
      return builder_.advance(pixel, types_.left, (step + i) * contraction_.inputDepthStride);
    };
    const auto count = static_cast<int>(layout_.interleave);
    if (loadsWholeGroups()) return builder_.load(at(0), types_.left, count, count);
    return builder_.pack(mapTo(sequence(0, count), [&](int64_t i) {
      const Address own = orPadding(at(i), inside, tile_.group * contraction_.depth + step + i, 1);
      if (i == 0 || mod(contraction_.depth, count) == 0) return builder_.load(own, types_.left);
      const Ref zero = builder_.zeros(static_cast<int64_t>(sizeOf(types_.left)));
      const Ref exists = builder_.within(step + i, contraction_.depth);
      return builder_.load(
          {builder_.apply(ScalarOp::Select, {exists, builder_.pointer(own), zero})}, types_.left);
    }));
  }

  // Gives the first step of each group of interleaved rows. The loop is unrolled until its own
  // instructions no longer count.
  void forDepth(const Dims& taps, const std::function<void(DimExpr)>& body) {
    constexpr int64_t kShallow = 4;
    constexpr int64_t kDeep = 32;
    const DimExpr depth = contraction_.depth;
    const int64_t interleave = layout_.interleave,
                  mostGroups = ceilDiv(depth, interleave).range().max;
    const int64_t productsInLoop = mostGroups >= kDeep ? 48 : 24;
    int64_t unroll = std::clamp<int64_t>(
        productsInLoop / (pixelCount() * std::ssize(tile_.channels)), 1, kShallow);
    while (unroll > 1 && commonFactor(depth) % (unroll * interleave) != 0) --unroll;
    if (depth.constant() && mostGroups <= kShallow) unroll = std::max<int64_t>(mostGroups, 1);
    forProducts(taps, {0, depth}, unroll * interleave, [&](DimExpr first) {
      prefetchStreams(taps, first, unroll * interleave);
      for (int64_t i = 0; i < unroll; ++i) body(first + i * interleave);
    });
  }

  void prefetchStreams(const Dims& taps, DimExpr firstStep, int64_t steps) {
    for (const PrefetchStream& stream : tile_.streams) {
      const DimExpr offset =
          firstStep * stream.perStep +
          (stream.followsTaps ? weightsBefore(taps)
                              : floorDiv(weightsBefore(taps), layout_.panelWidth) * stream.perStep);
      builder_.prefetch(
          builder_.advance(stream.start, stream.dtype, offset), loop::Cache::Second,
          steps * stream.perStep.range().max * static_cast<int64_t>(sizeOf(stream.dtype)));
    }
  }

  // Takes `count` taps along the last axis. Each input is loaded once, for all that need it.
  void addDepthwiseTaps(const Dims& taps, int64_t count) {
    const WindowAxis& window = contraction_.windows.back();
    const Strip& firstStrip = tile_.channels[0];
    const Address row = inputAt(tile_.pixels[0], taps, firstStrip.first);
    const DimExpr start = inputPosition(tile_.pixels[0], taps, taps.size() - 1);
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readersOfColumn;
    for (int64_t pixel = 0; pixel < pixelCount(); ++pixel) {
      for (int64_t tap = 0; tap < count; ++tap) {
        readersOfColumn[pixel * window.step + tap * window.dilation].emplace_back(pixel, tap);
      }
    }
    const Ref rowIsInside = tapIsInside(0, {taps.begin(), taps.end() - 1});
    const int64_t laterTaps = (window.taps - count) * window.dilation;
    for (size_t vector = 0; vector < tile_.channels.size(); ++vector) {
      const Strip& strip = tile_.channels[vector];
      for (const auto& [column, readers] : readersOfColumn) {
        const Ref inside = window.staysInside(pixelCount(), column, column + laterTaps)
                               ? kNone
                               : builder_.within(start + column, window.inputSize);
        const Address at =
            orPadding(builder_.advance(row, types_.left, column * window.inputStride),
                      both(rowIsInside, inside), firstStrip.first,
                      std::ssize(tile_.channels) * firstStrip.lanes);
        const Ref input =
            builder_.load(builder_.advance(at, types_.left, strip.first - firstStrip.first),
                          types_.left, strip.lanes, strip.count);
        for (const auto& [pixel, tap] : readers) {
          accumulate(pixel, vector, input,
                     loadWeights(weightsAt(taps, tap * window.weightStride + strip.first),
                                 strip.lanes, strip.count));
        }
        // The next tile has the earlier columns from this one.
        if (tile_.fillsRegisters && startsLine(vector, types_.left) &&
            column + window.step > window.reach()) {
          const DimExpr ahead = (column + pixelCount() * window.step) * window.inputStride;
          builder_.prefetch(
              builder_.advance(row, types_.left, ahead + strip.first - firstStrip.first),
              loop::Cache::First);
        }
      }
    }
  }

  loop::Builder& builder_;
  const Contraction& contraction_;
  const ContractionTypes& types_;
  const PackedLayout& layout_;
  const Tile& tile_;
  bool inBlocks_ = false;
  std::optional<Accumulators> sums_;  // by pixel, and then by vector
};

}  // namespace

std::vector<Point> Tile::results(const Contraction& contraction) const {
  std::vector<Point> points;
  for (const Point& pixel : pixels) {
    for (Strip strip : channels) {
      strip.first = strip.first + group * contraction.channels;
      points.push_back(pixel.across(contraction.channelAxis.index, strip));
    }
  }
  return points;
}

Ref paddingFrom(loop::Builder& builder, const Contraction& contraction, DimExpr channel,
                int64_t elements) {
  const DType dtype = contraction.types.left;
  if (!contraction.paddingBuffer) {
    return builder.zeros(elements * static_cast<int64_t>(sizeOf(dtype)));
  }
  return builder.pointer(
      builder.address(builder.buffer(*contraction.paddingBuffer), dtype, channel));
}

Address orPadding(loop::Builder& builder, const Contraction& contraction, Address input, Ref inside,
                  DimExpr channel, int64_t elements) {
  if (inside == kNone) return input;
  const Ref padding = paddingFrom(builder, contraction, channel, elements);
  return {builder.apply(ScalarOp::Select, {inside, builder.pointer(input), padding})};
}

Refs addProducts(loop::Builder& builder, const Contraction& contraction, const Tile& tile,
                 const Refs& sums) {
  const auto add = [&](bool inBlocks) {
    return TileEmitter(builder, contraction, tile).add(sums, inBlocks);
  };
  if (!isFloat(contraction.types.accumulator)) return add(false);
  return builder.choose(atMost(contraction.products(), kMaxUnblockedProducts),
                        std::bind_front(add, false), std::bind_front(add, true));
}

Refs skippedProducts(loop::Builder& builder, const Contraction& contraction, const Tile& tile) {
  return TileEmitter(builder, contraction, tile).skipped();
}

}  // namespace pirc::cpu
