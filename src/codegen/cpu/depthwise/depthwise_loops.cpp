#include "codegen/cpu/depthwise/depthwise_loops.h"

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/tile_emitter.h"
#include "support/arithmetic.h"

namespace pirc::cpu {
namespace {

constexpr int64_t kPanelChannels = kCacheLineBytes;
// With fewer, the epilogue would spend more on packing its results into bytes.
constexpr int kStripChannels = 16;

int lanesOfStrip(int64_t channels) {
  return std::max(static_cast<int>(std::bit_ceil(static_cast<uint64_t>(channels))), 4);
}

// Eight sums hide the latency of a dot product, and leave room for a row of taps in 16 registers.
// A tile must start where a block does, so it has no fewer pixels than that is wide.
int64_t pixelsOfTile(const VectorUnit& unit, int64_t depth) {
  constexpr int64_t kSums = 8;
  const int64_t pixels = kSums * unit.lanesFor(DType::Int32, kStripChannels) / kStripChannels;
  return std::max(pixels, unit.hasFewRegisters() ? depth : 4);
}

// Gives each phase's number and column. Evenly spaced ones share one loop, to keep the code small.
void forPhases(loop::Builder& builder, const Ints& phases,
               const std::function<void(DimExpr number, DimExpr column)>& body) {
  const int64_t count = std::ssize(phases);
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const int64_t gap = first + 1 < count ? phases[first + 1] - phases[first] : 0;
    end = first + 1;
    while (end < count && phases[end] - phases[end - 1] == gap) ++end;
    builder.loop(first, end, 1,
                 [&](DimExpr number) { body(number, phases[first] + (number - first) * gap); });
  }
}

}  // namespace

// The limits keep the packed taps and the shortest segment within 256 kB.
bool DepthwiseLoops::accepts(const Scheduling& scheduling) {
  constexpr int64_t kMostTapsInRow = 32, kMostSpan = 1536, kMostTaps = 1024;
  const Operation* op = scheduling.body.contraction;
  if (op == nullptr || !op->is(prim::kDepthwiseConv)) return false;
  const Contraction contraction(scheduling.kernel, scheduling.body, scheduling.views);
  const WindowAxis& across = contraction.windows.back();
  if (!contraction.types.areNarrow() || isFloat(contraction.types.left) ||
      !contraction.channels.constant() || across.taps > kMostTapsInRow ||
      std::max(across.step, across.dilation) > kMostSpan) {
    return false;
  }
  const int64_t taps = *contraction.products().constant();
  const int64_t columns = across.reach() + pixelsOfTile(scheduling.unit, 4) * across.step;
  return taps > 0 && taps <= kMostTaps && (taps / across.taps + 4) * columns <= kMostSpan;
}

DepthwiseLoops::DepthwiseLoops(Scheduling& scheduling)
    : builder_(scheduling.builder),
      unit_(scheduling.unit),
      contraction_(scheduling.kernel, scheduling.body, scheduling.views),
      across_(contraction_.windows.back()),
      bias_(scheduling.body.absorbBias(contraction_.channelAxis)),
      epilogue_(builder_, scheduling.body, unit_, scheduling.resultBuffer()),
      product_(LaneProduct::of(contraction_.types, unit_)),
      channels_(*contraction_.channels.constant()),
      blockElements_(product_.depth * lanesOfStrip(std::min(channels_, kPanelChannels))),
      tilePixels_(pixelsOfTile(unit_, product_.depth)),
      interleaver_(builder_, unit_, product_.depth, channels_),
      windowRows_(*contraction_.products().constant() / across_.taps),
      skipsRows_(contraction_.windows.size() == 2 && windowRows_ > product_.depth &&
                 !contraction_.windows[0].staysInside(1, 0, contraction_.windows[0].reach())) {
  planScratch(scheduling.caches);
}

// A segment's input takes up to half of the first-level cache.
void DepthwiseLoops::planScratch(const Caches& caches) {
  const int64_t mostUsed =
      skipsRows_ ? std::min(windowRows_, contraction_.windows[0].inputSize.range().max)
                 : windowRows_;
  for (const BlockShape& shape : blockShapes(across_, product_.depth)) {
    int64_t most = 0;
    for (int64_t used = skipsRows_ ? 0 : mostUsed; used <= mostUsed; ++used) {
      most = std::max(most, *shape.countFor(used).constant());
    }
    if (most > 0) packed_.push_back({shape, most});
  }
  const auto inputBytes = [&](int64_t pixels) {
    DimExpr count = 0;
    for (const PackedBlocks& blocks : packed_) {
      count = count + blocks.mostRows * inputsFor(blocks, pixels);
    }
    return *count.constant() * blockElements_;
  };
  constexpr int64_t kLongestSegment = 192;
  segmentPixels_ = tilePixels_;
  while (segmentPixels_ < std::min(across_.outputSize.range().max, kLongestSegment) &&
         inputBytes(segmentPixels_ + tilePixels_) <= caches.firstLevel / 2) {
    segmentPixels_ += tilePixels_;
  }
  int64_t taps = 0, inputs = 0;
  for (PackedBlocks& blocks : packed_) {
    blocks.inputsInRow = *inputsFor(blocks, segmentPixels_).constant();
    blocks.firstTaps = std::exchange(taps, taps + blocks.mostRows * std::ssize(blocks.phases));
    blocks.firstInput = std::exchange(inputs, inputs + blocks.mostRows * blocks.inputsInRow);
  }
  constexpr auto kTapsStart = kPanelChannels * static_cast<int64_t>(sizeof(int32_t));
  const int64_t tapBytes = taps * blockElements_ * static_cast<int64_t>(sizeOf(product_.right));
  const int64_t inputsStart = kTapsStart + piecesOf(tapBytes, kCacheLineBytes) * kCacheLineBytes;
  const loop::Ref scratch = builder_.sharedScratch(inputsStart + inputBytes(segmentPixels_));
  if (skipsRows_ && contraction_.paddingBuffer) skipped_ = {scratch};
  taps_ = {scratch, kTapsStart};
  inputs_ = {scratch, inputsStart};
}

int64_t DepthwiseLoops::panels() const { return piecesOf(channels_, kPanelChannels); }

// The blocks in one row of them that so many outputs read.
DimExpr DepthwiseLoops::inputsFor(const BlockShape& shape, DimExpr pixels) const {
  return floorDiv((pixels - 1) * across_.step + across_.reach(), shape.width) + 1;
}

Dims DepthwiseLoops::tapsOfRow(DimExpr row) const {
  Dims taps(contraction_.windows.size() - 1);
  for (size_t axis = taps.size(); axis-- > 0;) {
    taps[axis] = axis == 0 ? row : mod(row, contraction_.windows[axis].taps);
    row = floorDiv(row, contraction_.windows[axis].taps);
  }
  return taps;
}

DimExpr DepthwiseLoops::windowStart(const Point& row, size_t axis) const {
  const DimExpr output = substitute(contraction_.pixelAxes[axis + 1].index, row.indices);
  return contraction_.windows[axis].start(output);
}

std::vector<DepthwiseLoops::BlockRows> DepthwiseLoops::blocksFor(TapRange rows) {
  return mapTo(packed_, [&](const PackedBlocks& blocks) {
    const DimExpr count = blocks.countFor(builder_.name(rows.end - rows.begin));
    return BlockRows{
        blocks, blocks.width == 1 ? rows.begin : rows.end - blocks.height,
        count.constant() ? count : builder_.name(builder_.index(count), {0, blocks.mostRows})};
  });
}

loop::Address DepthwiseLoops::weightsAt(DimExpr row, DimExpr tap, DimExpr channel) {
  const Dims strides = mapTo(contraction_.windows, std::mem_fn(&WindowAxis::weightStride));
  return builder_.address(builder_.buffer(contraction_.weightBuffer), contraction_.types.right,
                          offsetOf(tapsOfRow(row), strides) + tap * across_.weightStride + channel);
}

loop::Address DepthwiseLoops::tapsAt(const PackedBlocks& blocks, DimExpr row, DimExpr phase) {
  const DimExpr block = blocks.firstTaps + row * std::ssize(blocks.phases) + phase;
  return builder_.advance(taps_, product_.right, block * blockElements_);
}

loop::Address DepthwiseLoops::inputAt(const PackedBlocks& blocks, DimExpr row, DimExpr column) {
  const DimExpr block = blocks.firstInput + row * blocks.inputsInRow + column;
  return builder_.advance(inputs_, contraction_.types.left, block * blockElements_);
}

void DepthwiseLoops::withChannelsOf(DimExpr panel, const std::function<void(int64_t)>& body) {
  const int64_t rest = channels_ % kPanelChannels;
  if (rest == 0) return body(kPanelChannels);
  builder_.when(
      atMost(panel + 1, channels_ / kPanelChannels), [&] { body(kPanelChannels); },
      [&] { body(rest); });
}

// A strip's channels count from the panel's first.
void DepthwiseLoops::forStripsOf(DimExpr panel,
                                 const std::function<void(DimExpr, const Strip&)>& body) {
  const int64_t rest = channels_ % kStripChannels, whole = channels_ - rest;
  const DimExpr end = builder_.name(min(whole - panel * kPanelChannels, kPanelChannels));
  builder_.loop(0, end, kStripChannels,
                [&](DimExpr first) { body(panel, {first, kStripChannels, kStripChannels}); });
  if (rest == 0) return;
  builder_.when(equal(panel, panels() - 1),
                [&] { body(panels() - 1, {whole % kPanelChannels, lanesOfStrip(rest), rest}); });
}

void DepthwiseLoops::emit(DimExpr panel, const std::function<void(const RowBody&)>& forRows) {
  if (!skipsRows_) {
    const std::vector<BlockRows> blocks = blocksFor({0, windowRows_});
    packTaps(panel, {0, windowRows_}, blocks);
    return forRows([&](const Point& row, DimExpr begin, DimExpr end) {
      emitRow(panel, row, begin, end, blocks);
    });
  }
  const WindowAxis& down = contraction_.windows[0];
  // A number for the range of rows whose taps are packed, or 0 for none.
  const loop::Ref packed = builder_.variable(builder_.index(0));
  forRows([&](const Point& row, DimExpr begin, DimExpr end) {
    const TapRange inside =
        tapsInside(windowStart(row, 0), down.taps, down.dilation, down.inputSize);
    const DimExpr first = builder_.name(min(inside.begin, down.taps));
    const TapRange used = {first, builder_.name(max(inside.end, first))};
    const std::vector<BlockRows> blocks = blocksFor(used);
    const DimExpr wanted = used.end * (down.taps + 1) + used.begin + 1;
    builder_.when(notEqual(builder_.name(builder_.get(packed)), wanted), [&] {
      packTaps(panel, used, blocks);
      if (skipped_) sumSkippedRows(panel, used);
      builder_.set(packed, builder_.index(wanted));
    });
    emitRow(panel, row, begin, end, blocks);
  });
}

void DepthwiseLoops::packTaps(DimExpr panel, TapRange used, std::span<const BlockRows> blocks) {
  const auto packBlock = [&](const BlockRows& rows, DimExpr row, DimExpr phase, DimExpr firstColumn,
                             int64_t channels) {
    std::vector<std::optional<loop::Address>> pixels(product_.depth);
    for (int64_t i = 0; i < std::min(rows.height, windowRows_) * rows.width; ++i) {
      const DimExpr tapRow = rows.firstRow + row * rows.height + i / rows.width;
      const DimExpr column = firstColumn + i % rows.width;
      Condition exists = hasTapAt(across_, column);
      // Only the fourth row of a block can be too many.
      if (i / rows.width == 3) exists.parts.push_back(atMost(tapRow + 1, used.end));
      pixels[i] = weightsAt(tapRow, floorDiv(column, across_.dilation), panel * kPanelChannels);
      if (decide(exists) == true) continue;
      pixels[i] = {builder_.apply(
          ScalarOp::Select,
          {builder_.holds(exists), builder_.pointer(*pixels[i]), builder_.zeros(kPanelChannels)})};
    }
    interleaver_.copy(pixels, contraction_.types.right, channels, tapsAt(rows, row, phase),
                      product_.right);
  };
  withChannelsOf(panel, [&](int64_t channels) {
    for (const BlockRows& rows : blocks) {
      builder_.loop(0, rows.count, 1, [&](DimExpr row) {
        forPhases(builder_, rows.phases, [&](DimExpr phase, DimExpr column) {
          packBlock(rows, row, phase, column, channels);
        });
      });
    }
  });
}

void DepthwiseLoops::sumSkippedRows(DimExpr panel, TapRange used) {
  forStripsOf(panel, [&](DimExpr its, const Strip& strip) {
    const DimExpr channel = its * kPanelChannels + strip.first;
    const auto widened = [&](loop::Address at, DType dtype) {
      return builder_.cast(builder_.load(at, dtype, strip.lanes, strip.count), DType::Int32);
    };
    const loop::Ref sum = builder_.variable(builder_.zero({DType::Int32, strip.lanes}));
    builder_.loop(0, windowRows_, 1, [&](DimExpr row) {
      builder_.when(anyOf({atMost(row + 1, used.begin), atLeast(row, used.end)}), [&] {
        for (int64_t tap = 0; tap < across_.taps; ++tap) {
          const loop::Ref taps = widened(weightsAt(row, tap, channel), contraction_.types.right);
          builder_.set(sum, builder_.apply(ScalarOp::Add, {builder_.get(sum), taps}));
        }
      });
    });
    const loop::Ref padding = widened({paddingFrom(builder_, contraction_, channel, strip.lanes)},
                                      contraction_.types.left);
    builder_.store(builder_.apply(ScalarOp::Mul, {builder_.get(sum), padding}),
                   builder_.advance(*skipped_, DType::Int32, strip.first), strip.lanes);
  });
}

void DepthwiseLoops::emitRow(DimExpr panel, const Point& row, DimExpr begin, DimExpr end,
                             std::span<const BlockRows> blocks) {
  builder_.loop(begin, end, segmentPixels_, [&](DimExpr column) {
    const loop::Ref pixels = builder_.index(min(end - column, segmentPixels_));
    const Segment segment = {row, column, builder_.name(pixels, {1, segmentPixels_}), blocks};
    withChannelsOf(panel, [&](int64_t channels) {
      for (const BlockRows& rows : blocks) {
        packInput(rows, segment, panel * kPanelChannels, channels);
      }
    });
    forStripsOf(panel, [&](DimExpr its, const Strip& strip) { emitTiles(segment, its, strip); });
  });
}

// What the last tile reads for pixels past the segment's end is left as it is.
void DepthwiseLoops::packInput(const BlockRows& rows, const Segment& segment, DimExpr first,
                               int64_t channels) {
  using loop::Ref;
  const DType dtype = contraction_.types.left;
  const Ref padding = paddingFrom(builder_, contraction_, first, kPanelChannels);
  // A row outside the input has no columns.
  struct InputRow {
    loop::Address start;
    DimExpr columns;
  };
  const auto inputRow = [&](DimExpr row) {
    DimExpr offset = substitute(contraction_.inputOffset, segment.row.indices) + first;
    Ref columns = builder_.index(across_.inputSize);
    const Dims taps = tapsOfRow(row);
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      const WindowAxis& window = contraction_.windows[axis];
      const DimExpr position = windowStart(segment.row, axis) + taps[axis] * window.dilation;
      offset = offset + position * window.inputStride;
      columns = builder_.apply(ScalarOp::Select, {builder_.within(position, window.inputSize),
                                                  columns, builder_.index(0)});
    }
    return InputRow{builder_.address(builder_.buffer(contraction_.inputBuffer), dtype, offset),
                    builder_.name(columns)};
  };
  const DimExpr blocks = builder_.name(inputsFor(rows, segment.pixels));
  builder_.loop(0, rows.count, 1, [&](DimExpr row) {
    const auto inputs = mapTo(sequence(0, std::min(rows.height, windowRows_)), [&](int64_t i) {
      return inputRow(rows.firstRow + row * rows.height + i);
    });
    builder_.loop(0, blocks, 1, [&](DimExpr block) {
      std::vector<std::optional<loop::Address>> pixels(product_.depth);
      for (int64_t i = 0; i < std::min(rows.height, windowRows_) * rows.width; ++i) {
        const InputRow& input = inputs[i / rows.width];
        const DimExpr column = builder_.name(builder_.name(across_.start(segment.begin)) +
                                             block * rows.width + i % rows.width);
        const Ref own = builder_.pointer(
            builder_.address(builder_.pointer(input.start), dtype, column * across_.inputStride));
        pixels[i] = {builder_.apply(ScalarOp::Select,
                                    {builder_.within(column, input.columns), own, padding})};
      }
      interleaver_.copy(pixels, dtype, channels, inputAt(rows, row, block), dtype);
    });
  });
}

void DepthwiseLoops::emitTiles(const Segment& segment, DimExpr panel, const Strip& strip) {
  const int lanes = unit_.lanesFor(DType::Int32, strip.lanes), vectors = strip.lanes / lanes;
  const Point channels =
      segment.row.across(contraction_.channelAxis.index,
                         {panel * kPanelChannels + strip.first, strip.lanes, strip.count});
  loop::Ref bias = builder_.splat(
      bias_ ? epilogue_.evaluate(*bias_, channels) : builder_.zero({DType::Int32}), strip.lanes);
  if (skipped_) {
    const loop::Address at = builder_.advance(*skipped_, DType::Int32, strip.first);
    bias = builder_.apply(ScalarOp::Add,
                          {bias, builder_.load(at, DType::Int32, strip.lanes, strip.lanes)});
  }
  const loop::Refs initial = mapTo(sequence(0, tilePixels_ * vectors), [&](int64_t sum) {
    return builder_.extract(bias, static_cast<int>(sum % vectors) * lanes, lanes);
  });
  builder_.loop(0, builder_.name(ceilDiv(segment.pixels, tilePixels_)), 1, [&](DimExpr tile) {
    const DimExpr first = tile * tilePixels_;
    const Accumulators sums(builder_, initial, false);
    for (const BlockRows& rows : segment.blocks) addBlocks(rows, first, strip, sums);
    storeTile(channels, segment.begin + first, segment.begin + segment.pixels, sums.results());
  });
}

// Pixels go together until their bytes fill a register. One past `end` is given the column of the
// last, whose own result then overwrites it. Going backwards, no group keeps registers for the
// next.
void DepthwiseLoops::storeTile(const Point& channels, DimExpr first, DimExpr end,
                               std::span<const loop::Ref> sums) {
  const int64_t vectors = std::ssize(sums) / tilePixels_;
  const int64_t together = std::min<int64_t>(unit_.bytes / channels.lanes, tilePixels_);
  for (int64_t group = tilePixels_ - together; group >= 0; group -= together) {
    builder_.when(group == 0 ? Condition() : atMost(first + group + 1, end), [&] {
      Points points;
      loop::Refs totals;
      for (int64_t pixel = group; pixel < group + together; ++pixel) {
        const DimExpr column =
            pixel == group ? first + pixel : builder_.name(min(first + pixel, end - 1));
        points.push_back(channels.at(contraction_.pixelAxes.back().index, column));
        totals.push_back(builder_.concat(sums.subspan(pixel * vectors, vectors)));
      }
      epilogue_.storeTogether(points, totals);
    });
  }
}

// Each block of the input is loaded once, for all the pixels that need it.
void DepthwiseLoops::addBlocks(const BlockRows& rows, DimExpr firstPixel, const Strip& strip,
                               const Accumulators& sums) {
  const int lanes = unit_.lanesFor(DType::Int32, strip.lanes), vectors = strip.lanes / lanes;
  const int elements = lanes * static_cast<int>(product_.depth);
  constexpr int64_t kTemporaries = 2;
  const bool tapsFitRegisters =
      tilePixels_ * vectors + std::ssize(rows.phases) + kTemporaries <= unit_.registers;
  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readersOfBlock;
  for (int64_t pixel = 0; pixel < tilePixels_; ++pixel) {
    for (int64_t phase = 0; phase < std::ssize(rows.phases); ++phase) {
      const int64_t column = pixel * across_.step + rows.phases[phase];
      if (column % rows.width == 0) readersOfBlock[column / rows.width].emplace_back(pixel, phase);
    }
  }
  const DimExpr firstBlock = floorDiv(firstPixel * across_.step, rows.width);
  const DimExpr stripOffset = builder_.name(interleaver_.offsetOf(strip.first));
  builder_.loop(0, rows.count, 1, [&](DimExpr row) {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const auto load = [&](loop::Address block, DType dtype) {
        const DimExpr offset = stripOffset + interleaver_.offsetOf(vector * lanes);
        return builder_.load(builder_.advance(block, dtype, offset), dtype, elements, elements);
      };
      loop::Refs taps(rows.phases.size(), loop::kNone);
      for (const auto& [block, readers] : readersOfBlock) {
        const loop::Ref input = builder_.cast(
            load(inputAt(rows, row, firstBlock + block), contraction_.types.left), product_.left);
        for (const auto& [pixel, phase] : readers) {
          if (taps[phase] == loop::kNone || !tapsFitRegisters) {
            taps[phase] = load(tapsAt(rows, row, phase), product_.right);
          }
          const size_t sum = pixel * vectors + vector;
          sums.set(sum, multiplyAdd(sums.get(sum), input, taps[phase]));
        }
      }
    }
  });
}

// Pinned, or LLVM would put off the products until each pixel's epilogue, and spill their factors.
loop::Ref DepthwiseLoops::multiplyAdd(loop::Ref sums, loop::Ref input, loop::Ref taps) {
  return builder_.pin(product_.addTo(builder_, sums, input, taps));
}

}  // namespace pirc::cpu
