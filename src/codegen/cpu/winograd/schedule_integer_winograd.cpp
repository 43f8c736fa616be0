// An exact Winograd convolution of 8-bit integers, in one kernel that reads the ordinary packed
// filter. All that is transformed lies in scratch memory. The loops of a task are:
//   for each slice of the depth
//     transform the chunk's input
//     for each block of the group's channels
//       transform its filter, unless that is kept from chunk to chunk
//       at each point, add the product of the two to the sums
//       after the last slice, transform the sums and apply the epilogue
// Only a depth of thousands has several spans. The sums are transformed after each.
#include "codegen/body/index_symbols.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/epilogue.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/task_parts.h"
#include "codegen/cpu/winograd/integer_plan.h"
#include "codegen/cpu/winograd/integer_transforms.h"
#include "codegen/cpu/winograd/patch_grid.h"
#include "ops/prim/winograd.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::Ref;
using loop::Refs;

class IntegerWinogradSchedule {
 public:
  IntegerWinogradSchedule(Scheduling& scheduling, const Contraction& conv,
                          const IntegerWinogradPlan& plan)
      : builder_(scheduling.builder),
        epilogue_(scheduling, conv),
        conv_(conv),
        plan_(plan),
        transforms_(builder_),
        grid_(builder_, conv, kPatch),
        depth_(*conv.depth.constant()),
        channels_(*conv.channels.constant()),
        inputs_(builder_.addScratch(plan.inputBytes())),
        filter_(builder_.addScratch(plan.filterBytes())),
        sums_(builder_.addScratch(plan.sumBytes())),
        taps_(builder_.addScratch(plan.tapBytes())) {}

  DimExpr build() {
    const DimExpr groups = piecesOf(channels_, plan_.channelsInGroup());
    const EvenPieces chunks(ceilDiv(grid_.count(), plan_.tile.pixels), plan_.tilesInChunk);
    const auto compute = [&](DimExpr chunk, IndexRange tiles, const Group& group) {
      const int64_t pixels = plan_.tile.pixels;
      const DimExpr first = builder_.name((chunk * chunks.size + tiles.begin) * pixels);
      builder_.when(atMost(first + 1, grid_.count()), [&] {
        const DimExpr count = min(grid_.count() - first, (tiles.end - tiles.begin) * pixels);
        computeTask({first, builder_.name(builder_.index(count), {1, plan_.patchesInChunk()})},
                    group);
      });
    };
    const int64_t blocks = plan_.blocksInGroup;
    if (!plan_.keepsFilter) {
      builder_.setGrain(blocks * chunks.size);
      return forTaskParts(builder_, {chunks.count, groups}, blocks, chunks.size,
                          [&](const Dims& task, const TaskPart& part) {
                            compute(task[0], part.columns, {task[1], part.rows});
                          });
    }
    builder_.setGrain(blocks);
    return forTaskParts(
        builder_, {groups}, chunks.count, blocks, [&](const Dims& task, const TaskPart& part) {
          const Group group = {task[0], part.columns};
          forBlocks(group, [&](const Block& block) { transformFilter(block, 0, plan_.slice); });
          builder_.loop(part.rows.begin, part.rows.end, 1,
                        [&](DimExpr chunk) { compute(chunk, {0, chunks.size}, group); });
        });
  }

 private:
  static constexpr int64_t kPatch = IntegerTransforms::kPatch, kSide = IntegerTransforms::kSide,
                           kPoints = IntegerTransforms::kPoints, kTaps = prim::kWinogradTaps;

  // Of patches.
  struct Chunk {
    DimExpr first, count;
  };
  // Of output channels, and those of its blocks that a task computes.
  struct Group {
    DimExpr number;
    IndexRange blocks;
  };
  // Of output channels. Its number is counted within the group.
  struct Block {
    DimExpr number, first;
    int64_t width;
  };

  void computeTask(const Chunk& chunk, const Group& group) {
    // The filter has zeros for the channels that fill up its last group of rows.
    const DimExpr paddedDepth = ceilDiv(conv_.depth, interleave()) * interleave();
    forSlices(builder_, paddedDepth, plan_.slice, [&](DimExpr start, DimExpr depth) {
      grid_.forPatches(chunk.first, chunk.count, [&](DimExpr patch, const Dims& corner) {
        transformInput(patch, corner, start, depth);
      });
      forBlocks(group, [&](const Block& block) {
        if (!plan_.keepsFilter) transformFilter(block, start, depth);
        multiply(chunk, block, start, depth);
        builder_.when(endsSpan(start), [&] {
          grid_.forPatches(chunk.first, chunk.count, [&](DimExpr patch, const Dims& corner) {
            transformSums(block, patch);
            storeOutputs(block, patch, corner, start);
          });
        });
      });
    });
  }

  int64_t interleave() const { return conv_.layout.interleave; }

  // Of the slice from `start`.
  Condition isLast(DimExpr start) const { return atLeast(start + plan_.slice, depth_); }
  Condition startsSpan(DimExpr start) const {
    return equal(plan_.span ? mod(start, *plan_.span) : start, 0);
  }
  Condition endsSpan(DimExpr start) const {
    return plan_.span ? anyOf({isLast(start), startsSpan(start + plan_.slice)}) : isLast(start);
  }

  // Covers the part of `total` that lies within `length` from `start`, by pieces of `size`. Only
  // the last piece of all can be short, so each has a constant size, and needs no mask.
  void forPieces(DimExpr start, int64_t length, int64_t total, int64_t size,
                 const std::function<void(DimExpr number, int64_t size)>& body) {
    const DimExpr whole = total % length == 0
                              ? length / size
                              : builder_.name(floorDiv(min(total - start, length), size));
    builder_.loop(0, whole, 1, [&](DimExpr number) { body(number, size); });
    if (total % size == 0) return;
    builder_.when(atLeast(start + length, total), [&] { body(whole, total % size); });
  }

  void forBlocks(const Group& group, const std::function<void(const Block&)>& body) {
    const DimExpr start = group.number * plan_.channelsInGroup();
    const int64_t width = plan_.tile.channels();
    forPieces(start, plan_.channelsInGroup(), channels_, width, [&](DimExpr number, int64_t size) {
      builder_.when(
          allOf({atLeast(number, group.blocks.begin), atMost(number + 1, group.blocks.end)}),
          [&] { body({number, builder_.name(start + number * width), size}); });
    });
  }

  // The last is no wider than it must be.
  std::vector<Strip> stripsOf(const Block& block) const {
    constexpr uint64_t kFewestLanes = 4;
    std::vector<Strip> strips = loop::stripsFor(0, block.width, plan_.tile.lanes);
    const auto rest = static_cast<uint64_t>(*strips.back().count.constant());
    strips.back().lanes = static_cast<int>(std::max(std::bit_ceil(rest), kFewestLanes));
    return strips;
  }

  // ---- Scratch memory

  DimExpr filterOffset(const Block& block, DimExpr point) const {
    return ((plan_.keepsFilter ? block.number : 0) * kPoints + point) * plan_.filterStride();
  }

  DimExpr sumOffset(const Block& block, DimExpr point, DimExpr patch) const {
    return ((plan_.keepsSums ? block.number : 0) * plan_.sumMatrices() + point) *
               plan_.sumStride() +
           patch * plan_.tile.channels();
  }

  // A row or a column of a patch's points.
  struct Line {
    int buffer;
    loop::ValueType type;
    DimExpr offset;
    int64_t stride;
  };

  Address addressIn(const Line& line, int64_t point) {
    return builder_.address(builder_.buffer(line.buffer), line.type.dtype,
                            line.offset + point * line.stride);
  }

  Refs load(const Line& line) {
    return mapTo(sequence(0, kSide), [&](int64_t point) {
      return builder_.load(addressIn(line, point), line.type.dtype, line.type.lanes,
                           line.type.lanes);
    });
  }

  void store(const Refs& values, const Line& line) {
    for (int64_t point = 0; point < std::ssize(values); ++point) {
      builder_.store(values[point], addressIn(line, point), line.type.lanes);
    }
  }

  // ---- The phases

  // Down the columns, and then along the rows in place.
  void transformInput(DimExpr patch, const Dims& corner, DimExpr start, DimExpr depth) {
    const int lanes = plan_.inputLanes();
    const int64_t stride = plan_.inputStride();
    const auto lineFrom = [&](DimExpr point, DimExpr channel, int64_t step) {
      const DimExpr offset = point * stride + patch * plan_.inputsInRow() + channel;
      return Line{inputs_, {DType::Int16, lanes}, offset, step * stride};
    };
    const Contraction slice = sliceOf(conv_, start, depth);
    const Ref padding = paddingFrom(builder_, conv_, start, plan_.slice);
    builder_.loop(0, kSide, 1, [&](DimExpr column) {
      const Refs pixels = grid_.inputColumn(slice, corner, column, padding);
      forPieces(start, plan_.inputsInRow(), depth_, lanes, [&](DimExpr vector, int64_t count) {
        const Refs inputs = mapTo(pixels, [&](Ref pixel) {
          const Address at = builder_.address(pixel, conv_.types.left, vector * lanes);
          return builder_.cast(builder_.load(at, conv_.types.left, lanes, count), DType::Int16);
        });
        store(transforms_.ofInput(inputs), lineFrom(column, vector * lanes, kSide));
      });
    });
    builder_.loop(0, depth, lanes, [&](DimExpr channel) {
      builder_.loop(0, kSide, 1, [&](DimExpr row) {
        const Line line = lineFrom(row * kSide, channel, 1);
        store(transforms_.ofInput(load(line)), line);
      });
    });
  }

  // Of each lane's four weights, the first two or the last two, as int16s.
  Ref pairsOf(Ref weights, int half) {
    std::vector<int> picks(builder_.typeOf(weights).lanes);
    for (int i = 0; i < std::ssize(picks); ++i) picks[i] = i / 4 * 4 + 2 * half + i % 4 / 2;
    const Ref doubled = builder_.bitcast(builder_.shuffle(weights, weights, picks), DType::Int16);
    return builder_.apply(ScalarOp::ShiftRight, {doubled, builder_.integer(DType::Int16, 8)});
  }

  // From a block's weights to those that are transformed next: the next block's, or the first
  // block's in the next slice.
  DimExpr distanceToNext(const Block& block) {
    const int64_t width = plan_.tile.channels();
    const DimExpr wraps =
        plan_.keepsSums ? builder_.name(floorDiv(block.number + 1, plan_.blocksInGroup)) : 0;
    const DimExpr next = builder_.name(block.first + width - wraps * plan_.channelsInGroup());
    const auto panelOf = [&](DimExpr channel) {
      return floorDiv(channel, conv_.layout.panelWidth);
    };
    return builder_.name((panelOf(next) - panelOf(block.first)) * conv_.panelStride +
                         wraps * plan_.slice * conv_.layout.panelWidth);
  }

  // The taps of a deep filter all fall into one set of the cache, so each is read only once, and
  // put with the others in scratch memory.
  void transformFilter(const Block& block, DimExpr start, DimExpr depth) {
    const int64_t inGroup = interleave() * plan_.tile.channels();
    const int64_t inPair = 2 * plan_.tile.channels();
    const auto tapAt = [&](DimExpr row, int64_t column, DimExpr offset) {
      return builder_.address(builder_.buffer(taps_), DType::Int16,
                              (row * kTaps + column) * inGroup + offset);
    };
    const int lanes = plan_.inputLanes();
    const int bytes = 2 * lanes;
    const DimExpr ahead = distanceToNext(block);
    const std::vector<Strip> strips = loop::stripsFor(0, block.width, plan_.tile.lanes);
    builder_.loop(0, depth, interleave(), [&](DimExpr step) {
      builder_.loop(0, kTaps, 1, [&](DimExpr row) {
        for (int64_t column = 0; column < kTaps; ++column) {
          for (const Strip& strip : strips) {
            const Address at = weightsAt(row, column, start + step, block.first + strip.first);
            if (mod(strip.first * interleave(), kCacheLineBytes) == 0) {
              builder_.prefetch(builder_.advance(at, DType::Int8, ahead), loop::Cache::Second);
            }
            const Ref weights = builder_.load(at, DType::Int8, bytes, bytes);
            for (int half = 0; half < 2; ++half) {
              builder_.store(pairsOf(weights, half),
                             tapAt(row, column, half * inPair + 2 * strip.first), lanes);
            }
          }
        }
      });
      builder_.loop(0, inPair + 2 * block.width, lanes, [&](DimExpr offset) {
        for (int64_t point = 0; point < kSide; ++point) {
          const Refs taps = mapTo(sequence(0, kTaps), [&](int64_t column) {
            const auto loadTap = [&](int64_t row) {
              return builder_.load(tapAt(row, column, offset), DType::Int16, lanes, lanes);
            };
            return transforms_.ofFilter(mapTo(sequence(0, kTaps), loadTap), point);
          });
          const auto valueAt = [&](int64_t across) { return transforms_.ofFilter(taps, across); };
          store(mapTo(sequence(0, kSide), valueAt),
                {filter_,
                 {DType::Int16, lanes},
                 filterOffset(block, point * kSide) + step * plan_.tile.channels() + offset,
                 plan_.filterStride()});
        }
      });
    });
  }

  Address weightsAt(DimExpr row, int64_t column, DimExpr step, DimExpr channel) {
    return builder_.address(builder_.buffer(conv_.weightBuffer), DType::Int8,
                            conv_.weightOffset + row * conv_.windows[0].weightStride +
                                column * conv_.windows[1].weightStride +
                                step * conv_.layout.panelWidth +
                                conv_.layout.offsetOf(0, channel, conv_.panelStride));
  }

  // The last tile's idle rows compute on whatever the scratch holds, and nothing reads their sums.
  void multiply(const Chunk& chunk, const Block& block, DimExpr start, DimExpr depth) {
    const DimExpr patchIndex = indexSymbol("patch", {0, Range::kNoMax});
    Contraction matmul = conv_;
    matmul.types = IntegerTransforms::kProductTypes;
    matmul.layout = {plan_.tile.channels(), 2};
    matmul.windows.clear();
    matmul.paddingBuffer.reset();
    matmul.inputBuffer = inputs_;
    matmul.weightBuffer = filter_;
    matmul.depth = depth;
    builder_.loop(0, kPoints, 1, [&](DimExpr point) {
      matmul.inputOffset = point * plan_.inputStride() + patchIndex * plan_.inputsInRow();
      matmul.weightOffset = filterOffset(block, point);
      builder_.loop(0, chunk.count, plan_.tile.pixels, [&](DimExpr first) {
        Tile tile = {.channels = stripsOf(block), .fillsRegisters = true};
        Refs zeros;
        for (int patch = 0; patch < plan_.tile.pixels; ++patch) {
          tile.pixels.push_back(Point().at(patchIndex, first + patch));
          for (const Strip& strip : tile.channels) {
            zeros.push_back(builder_.zero({DType::Int32, strip.lanes}));
          }
        }
        const PartialSums partial = {builder_.buffer(sums_), DType::Int32,
                                     sumOffset(block, point, first), plan_.tile.channels()};
        const Refs before = builder_.choose(
            startsSpan(start), [&] { return zeros; },
            [&] { return partial.plus(builder_, tile, zeros); });
        partial.store(builder_, tile, addProducts(builder_, matmul, tile, before));
      });
    });
  }

  // In place, which leaves each output at the point of its row and column.
  void transformSums(const Block& block, DimExpr patch) {
    const auto transformLine = [&](DimExpr point, int64_t step) {
      for (const Strip& strip : stripsOf(block)) {
        const Line line = {sums_,
                           {DType::Int32, strip.lanes},
                           sumOffset(block, point, patch) + strip.first,
                           step * plan_.sumStride()};
        store(transforms_.toOutput(load(line)), line);
      }
    };
    builder_.loop(0, kSide, 1, [&](DimExpr column) { transformLine(column, kSide); });
    builder_.loop(0, kPatch, 1, [&](DimExpr row) { transformLine(row * kSide, 1); });
  }

  void storeOutputs(const Block& block, DimExpr patch, const Dims& corner, DimExpr start) {
    const auto forPixels = [&](size_t axis, const std::function<void(DimExpr)>& body) {
      const DimExpr extent = conv_.pixelAxes[axis].extent;
      builder_.loop(0, mod(extent, kPatch) == 0 ? kPatch : min(extent - corner[axis], kPatch), 1,
                    body);
    };
    forPixels(1, [&](DimExpr row) {
      forPixels(2, [&](DimExpr column) {
        const Point pixel =
            Point().at(conv_.pixelAxes, {corner[0], corner[1] + row, corner[2] + column});
        Tile tile = {.pixels = {pixel}, .channels = stripsOf(block)};
        Refs outputs;
        for (Strip& strip : tile.channels) {
          const Address at =
              builder_.address(builder_.buffer(sums_), DType::Int32,
                               sumOffset(block, row * kSide + column, patch) + strip.first);
          outputs.push_back(
              transforms_.unscaled(builder_.load(at, DType::Int32, strip.lanes, strip.lanes)));
          strip.first = strip.first + block.first;
        }
        if (!plan_.span) return epilogue_.store(tile, outputs);
        const PartialSums earlier = {builder_.buffer(sums_), DType::Int32,
                                     sumOffset(block, kPoints + row * kPatch + column, patch), 0};
        const Refs totals = builder_.choose(
            atLeast(start, *plan_.span), [&] { return earlier.plus(builder_, tile, outputs); },
            [&] { return outputs; });
        builder_.when(
            isLast(start), [&] { epilogue_.store(tile, totals); },
            [&] { earlier.store(builder_, tile, totals); });
      });
    });
  }

  loop::Builder& builder_;
  Epilogue epilogue_;
  const Contraction& conv_;
  IntegerWinogradPlan plan_;
  IntegerTransforms transforms_;
  PatchGrid grid_;
  int64_t depth_, channels_;
  int inputs_, filter_, sums_, taps_;  // scratch buffers
};

}  // namespace

std::optional<DimExpr> scheduleIntegerWinograd(Scheduling& scheduling) {
  const Contraction conv(scheduling.kernel, scheduling.body, scheduling.views);
  const auto plan = planIntegerWinograd(conv, scheduling.unit, scheduling.caches);
  if (!plan) return std::nullopt;
  return IntegerWinogradSchedule(scheduling, conv, *plan).build();
}

}  // namespace pirc::cpu
