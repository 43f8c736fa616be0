// A Winograd convolution in one kernel. A task takes a chunk of patches and a group of output
// channels through three phases, which pass their results on in scratch memory:
//   1. The input's transform gives each patch a vector of input channels at each point.
//   2. At each point, a matmul with the patches for rows turns those into output channels.
//   3. The inverse transform gives the patches' pixels, which go through the kernel's epilogue.
// A deep input goes through the first two in slices. The guard's factors are computed as further
// points, and a patch's channel that it refuses is computed directly before the epilogue. Where
// threads would be idle, a task is divided by panels of channels, and then by tiles of patches.
#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/contraction/tile_shape.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/task_parts.h"
#include "codegen/cpu/winograd/guard.h"
#include "codegen/cpu/winograd/patch_grid.h"
#include "codegen/cpu/winograd/transforms.h"
#include "ops/builtin.h"
#include "ops/prim/winograd.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::Ref;
using loop::Refs;

class WinogradSchedule {
 public:
  explicit WinogradSchedule(Scheduling& scheduling)
      : builder_(scheduling.builder),
        caches_(scheduling.caches),
        body_(scheduling.body),
        epilogue_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
        contraction_(scheduling.kernel, scheduling.body, scheduling.views),
        bias_(scheduling.body.absorbBias(contraction_.channelAxis)),
        planes_(bufferOf(scheduling, 2)),
        scales_(bufferOf(scheduling, 3)),
        patch_(*prim::winogradPatch(
            *scheduling.body.contraction->operand(2)->type.shape[1].constant())),
        side_(patch_ + prim::kWinogradTaps - 1),
        regions_(prim::hasSparseInput(*scheduling.body.contraction) ? pairs() : 1),
        planeStride_(scheduling.views[planes_].strides[1]),
        panelStride_(scheduling.views[planes_].strides[0]),
        transforms_(builder_, patch_),
        guard_(builder_, *contraction_.depth.constant()),
        directSums_(scheduling.unit.registers * 3 / 4 - (scheduling.unit.hasFma ? 0 : 1)),
        inputLanes_(scheduling.unit.lanesFor(kType, contraction_.depth)),
        grid_(builder_, contraction_, patch_),
        panels_(*ceilDiv(contraction_.channels, panelWidth()).constant()),
        groups_(panels_, piecesOf(kChannelsInGroup, panelWidth())),
        slice_(chooseSlice()) {
    invariant(contraction_.inputDepthStride == 1, "a Winograd convolution's channels are not last");
    width_ = *min(groups_.size * panelWidth(), contraction_.channels).constant();
    Contraction group = contraction_;
    group.channels = width_;
    // Only the last chunk has a ragged end, so an unknown number of patches counts as a round one.
    constexpr int64_t kRoundCount = 240;
    shape_ =
        chooseTile(group, grid_.count().constant().value_or(kRoundCount), false, scheduling.unit);
    width_ = piecesOf(width_, shape_.lanes) * shape_.lanes;
    tilesInChunk_ = chooseChunk();
    const int64_t patches = tilesInChunk_ * shape_.pixels;
    inputs_ = builder_.addScratch(patches * patchStride(slice_) * kElementBytes);
    sums_ = builder_.addScratch(patches * patchStride(width_) * kElementBytes);
    columns_ = builder_.addScratch(columnBytes());
    direct_ = builder_.scratch(directBytes());
  }

  DimExpr build() {
    const DimExpr patches = grid_.count();
    const EvenPieces chunks(ceilDiv(patches, shape_.pixels), tilesInChunk_);
    builder_.setGrain(groups_.size * chunks.size);
    return forTaskParts(
        builder_, {chunks.count, groups_.count}, groups_.size, chunks.size,
        [&](const Dims& task, const TaskPart& part) {
          const IndexRange tiles = part.columns;
          const DimExpr first =
              builder_.name((task[0] * chunks.size + tiles.begin) * shape_.pixels);
          builder_.when(atMost(first + 1, patches), [&] {
            const DimExpr count = min(patches - first, (tiles.end - tiles.begin) * shape_.pixels);
            computeTask(first,
                        builder_.name(builder_.index(count), {1, tilesInChunk_ * shape_.pixels}),
                        groupOf(task[1], part.rows));
          });
        });
  }

 private:
  static constexpr DType kType = DType::Float32;
  static constexpr int64_t kElementBytes = sizeof(float),
                           kLineElements = kCacheLineBytes / kElementBytes;
  // Each group transforms the input anew, which at 64 channels costs a tenth of its products.
  static constexpr int64_t kChannelsInGroup = 64;
  static constexpr int64_t kPointsAhead = 2;

  // A task's part of a group. The channels are counted from the first of the group's `panel`.
  struct ChannelGroup {
    DimExpr panel, first;
    IndexRange computed, stored;
  };

  // The last group moves back until it fits, and leaves the channels that it shares to the one
  // before.
  ChannelGroup groupOf(DimExpr number, IndexRange panels) {
    const auto named = [&](DimExpr channel, int64_t multiple) {
      return channel.constant()
                 ? channel
                 : builder_.name(builder_.index(channel), {0, width_}, {multiple, 0});
    };
    const DimExpr panel = builder_.name(min(number * groups_.size, panels_ - groups_.size));
    const DimExpr first = panel * panelWidth();
    const IndexRange computed = {
        panels.begin * panelWidth(),
        named(min(panels.end * panelWidth(), width_), std::gcd(panelWidth(), width_))};
    IndexRange stored = computed;
    if (mod(panels_, groups_.size) != 0) {
      const DimExpr shared = (number * groups_.size - panel) * panelWidth();
      stored.begin = named(max(stored.begin, shared), panelWidth());
    }
    if (mod(contraction_.channels, panelWidth()) != 0) {
      stored.end = named(min(stored.end, contraction_.channels - first),
                         std::gcd(panelWidth(), *contraction_.channels.constant()));
    }
    return {panel, first, computed, stored};
  }

  void computeTask(DimExpr first, DimExpr count, const ChannelGroup& group) {
    forSlices(builder_, contraction_.depth, slice_, [&](DimExpr start, DimExpr depth) {
      const Contraction slice = sliceOf(contraction_, start, depth);
      grid_.forPatches(first, count, [&](DimExpr number, const Dims& corner) {
        transformInput(slice, number, corner);
      });
      multiply(slice, start, group, count, grid_.cornerOf(first + count));
    });
    grid_.forPatches(first, count, [&](DimExpr number, const Dims& corner) {
      transformOutput({sums_, width_, number}, corner, group);
    });
  }

  static int bufferOf(const Scheduling& scheduling, size_t operand) {
    return operandPosition(scheduling.kernel, scheduling.body.contraction->operand(operand))
        .value();
  }

  int64_t panelWidth() const { return contraction_.layout.panelWidth; }
  // Of outputs, along one side of a patch.
  int64_t pairs() const { return patch_ / 2; }
  // The transform's points come first, then the guard's energy, and then a bound for each region.
  int64_t energyPoint() const { return side_ * side_; }
  int64_t points() const { return energyPoint() + 1 + regions_ * regions_; }
  int64_t columnBytes() const { return pairs() * side_ * slice_ * kElementBytes; }
  int64_t directBytes() const { return patch_ * patch_ * width_ * kElementBytes; }
  // An odd number of cache lines, so that a tile's rows fall into different sets.
  int64_t patchStride(int64_t channels) const {
    return (piecesOf(points() * channels, kLineElements) | 1) * kLineElements;
  }

  bool weightsExceedCache() const {
    return *(planeStride_ * side_ * side_ * panels_ * kElementBytes).constant() >
           caches_.residentWeightBytes();
  }

  // Thin slices leave room for more patches, but each slice loads and stores all the sums.
  int64_t chooseSlice() const {
    // At 256 channels, slices of 32 take 14% longer than those of 64.
    const EvenPieces slices(ceilDiv(contraction_.depth, kSliceGrain), weightsExceedCache() ? 4 : 6);
    return *slices.size.constant() * kSliceGrain;
  }

  // A chunk uses each weight once, so where those must be fetched it is as long as can be.
  int64_t chooseChunk() const {
    constexpr int64_t kShortChunk = 12;
    // For the direct convolution's long sums.
    constexpr int64_t kSpareBytes = 32 * kCacheLineBytes;
    const int64_t fitting =
        (loop::kMostScratchBytes - kSpareBytes - columnBytes() - directBytes()) /
        ((patchStride(slice_) + patchStride(width_)) * kElementBytes);
    const int64_t wanted = weightsExceedCache() ? fitting : kShortChunk + shape_.pixels - 1;
    return std::min({wanted, fitting, (grid_.count() + shape_.pixels - 1).range().max}) /
           shape_.pixels;
  }

  // A patch's values in one scratch buffer, which has `channels` for each point.
  struct PatchBuffer {
    int buffer;
    int64_t channels;
    DimExpr number;
  };

  Address pointOf(const PatchBuffer& patch, DimExpr point, DimExpr channel) {
    return builder_.address(
        builder_.buffer(patch.buffer), kType,
        patch.number * patchStride(patch.channels) + point * patch.channels + channel);
  }

  Address pointOf(const PatchBuffer& patch, DimExpr row, DimExpr column, DimExpr channel) {
    return pointOf(patch, row * side_ + column, channel);
  }

  Ref loadVector(Address address, int lanes) { return builder_.load(address, kType, lanes, lanes); }

  void storeVector(Ref value, Address address) {
    builder_.store(value, address, builder_.typeOf(value).lanes);
  }

  Refs loadLine(int lanes, const std::function<Address(int64_t)>& place) {
    return mapTo(sequence(0, side_), [&](int64_t i) { return loadVector(place(i), lanes); });
  }

  void storeLine(const Refs& values, const std::function<Address(int64_t)>& place) {
    for (int64_t i = 0; i < std::ssize(values); ++i) storeVector(values[i], place(i));
  }

  Ref magnitude(Ref value) { return builder_.apply(ScalarOp::Abs, {value}); }

  // Down the columns, and then along the rows in place. Scratch is filled by whole vectors.
  void transformInput(const Contraction& slice, DimExpr number, const Dims& corner) {
    const PatchBuffer patch = {inputs_, slice_, number};
    const PatchBuffer columns = {columns_, slice_, 0};
    builder_.loop(0, side_, 1, [&](DimExpr column) {
      const Refs pixels =
          grid_.inputColumn(slice, corner, column, builder_.zeros(slice_ * kElementBytes));
      builder_.forStrips(0, slice.depth, inputLanes_, 1, [&](const std::vector<Strip>& strips) {
        const Strip& strip = strips[0];
        const Refs inputs = mapTo(pixels, [&](Ref pixel) {
          const Address at = builder_.address(pixel, slice.types.left, strip.first);
          return builder_.cast(builder_.load(at, slice.types.left, strip.lanes, strip.count),
                               kType);
        });
        storeLine(transforms_.ofInput(inputs),
                  [&](int64_t row) { return pointOf(patch, row, column, strip.first); });
        const Refs magnitudes = mapTo(inputs, [&](Ref input) { return magnitude(input); });
        storeLine(leastOfRegions(magnitudes, corner, 1),
                  [&](int64_t row) { return pointOf(columns, row, column, strip.first); });
      });
    });
    builder_.loop(0, slice.depth, inputLanes_, [&](DimExpr channel) {
      const Ref energy = builder_.variable(builder_.zero({kType, inputLanes_}));
      builder_.loop(0, side_, 1, [&](DimExpr row) {
        const auto place = [&](int64_t column) { return pointOf(patch, row, column, channel); };
        const Refs values = transforms_.ofInput(loadLine(inputLanes_, place));
        storeLine(values, place);
        Ref squares = builder_.apply(ScalarOp::Mul, {values[0], values[0]});
        for (const Ref value : std::span(values).subspan(1)) {
          squares = builder_.apply(ScalarOp::MulAdd, {value, value, squares});
        }
        builder_.set(energy, builder_.apply(ScalarOp::Add, {builder_.get(energy), squares}));
      });
      storeVector(builder_.get(energy), pointOf(patch, energyPoint(), channel));
      for (int64_t row = 0; row < regions_; ++row) {
        const Refs sums = loadLine(
            inputLanes_, [&](int64_t column) { return pointOf(columns, row, column, channel); });
        storeLine(leastOfRegions(sums, corner, 2), [&](int64_t column) {
          return pointOf(patch, energyPoint() + 1 + row * regions_ + column, channel);
        });
      }
    });
  }

  // Along a pixel axis, the least sum of any window in each region. Outputs past the end of the
  // image do not count.
  Refs leastOfRegions(const Refs& magnitudes, const Dims& corner, size_t axis) {
    Refs sums = guard_.leastOfPairs(magnitudes);
    const DimExpr extent = contraction_.pixelAxes[axis].extent;
    for (int64_t pair = 1; pair < pairs() && mod(extent, patch_) != 0; ++pair) {
      const Ref exists = builder_.within(corner[axis] + 2 * pair, extent);
      sums[pair] = builder_.apply(ScalarOp::Select, {exists, sums[pair], sums[0]});
    }
    for (; std::ssize(sums) > regions_; sums.pop_back()) {
      sums[0] = builder_.apply(ScalarOp::Min, {sums[0], sums.back()});
    }
    return sums;
  }

  // Unless it wraps, the next chunk reads a stretch of a few rows: one for each row of points.
  std::vector<PrefetchStream> prefetchOfInput(const Dims& corner, DimExpr point, DimExpr sharer,
                                              int64_t sharers) {
    if (contraction_.depth.range().max > slice_ ||
        contraction_.windows[1].inputStride != contraction_.depth) {
      return {};
    }
    const int64_t perStep = piecesOf(tilesInChunk_ * shape_.pixels * patch_, side_ * sharers);
    // The guard's points repeat the last.
    point = builder_.name(min(point, energyPoint() - 1));
    const DimExpr row = builder_.name(floorDiv(point, side_));
    const DimExpr stepsBefore = ((point - row * side_) * sharers + sharer) * contraction_.depth;
    const DType dtype = contraction_.types.left;
    return {
        {builder_.address(builder_.buffer(contraction_.inputBuffer), dtype,
                          grid_.inputOffset(contraction_, corner, row, 0) + stepsBefore * perStep),
         dtype, perStep}};
  }

  // The last tile's idle rows compute on whatever the scratch holds, and nothing reads their sums.
  void multiply(const Contraction& slice, DimExpr start, const ChannelGroup& group, DimExpr count,
                const Dims& nextCorner) {
    const DimExpr tiles = builder_.name(ceilDiv(count, shape_.pixels));
    const int64_t sharers = piecesOf(width_, shape_.channels()) * tilesInChunk_;
    builder_.loop(0, points(), 1, [&](DimExpr point) {
      Contraction matmul = slice;
      matmul.types.left = kType;
      matmul.windows.clear();
      matmul.inputBuffer = inputs_;
      matmul.inputOffset = patchIndex_ * patchStride(slice_) + point * slice_;
      // All regions share the last plane.
      const DimExpr plane = builder_.name(min(point, energyPoint() + 1));
      matmul.weightBuffer = planes_;
      matmul.panelStride = panelStride_;
      matmul.weightOffset = slice.weightOffset + group.panel * panelStride_ + plane * planeStride_;
      const DimExpr nextWeights = matmul.weightOffset + kPointsAhead * planeStride_;
      const auto forBlock = [&](const std::vector<Strip>& channels) {
        builder_.loop(0, tiles, 1, [&](DimExpr number) {
          const DimExpr sharer = floorDiv(channels[0].first, shape_.channels()) * tiles + number;
          Tile tile = {.channels = channels, .weightsFitFirstLevel = false};
          tile.streams = weightsExceedCache()
                             ? shareOfWeights(builder_, matmul, nextWeights,
                                              *groups_.size.constant(), sharer, sharers)
                             : prefetchOfInput(nextCorner, point, sharer, sharers);
          addToSums(matmul, tile, number * shape_.pixels, point, start);
        });
      };
      forBlocks(group, forBlock);
    });
  }

  // A part of a group goes panel by panel.
  void forBlocks(const ChannelGroup& group,
                 const std::function<void(const std::vector<Strip>&)>& body) {
    const int lanes = shape_.lanes;
    const auto [begin, end] = group.computed;
    const int inPanel = std::min(shape_.vectors, static_cast<int>(panelWidth()) / lanes);
    const auto byPanels = [&] { builder_.forStrips(begin, end, lanes, inPanel, body); };
    if (shape_.channels() == panelWidth()) return byPanels();
    builder_.when(
        equal(end - begin, width_),
        [&] { builder_.forStrips(0, width_, lanes, shape_.vectors, body); }, byPanels);
  }

  void addToSums(const Contraction& matmul, Tile tile, DimExpr firstPatch, DimExpr point,
                 DimExpr start) {
    tile.pixels = mapTo(sequence(0, shape_.pixels),
                        [&](int64_t i) { return Point().at(patchIndex_, firstPatch + i); });
    const DimExpr offset =
        firstPatch * patchStride(width_) + point * width_ + tile.channels[0].first;
    const PartialSums partial = {builder_.buffer(sums_), kType, offset, patchStride(width_)};
    const Ref zero = builder_.zero({kType, shape_.lanes});
    const Refs zeros(tile.channels.size() * tile.pixels.size(), zero);
    forSlices(builder_, matmul.depth, kWinogradBlock, [&](DimExpr first, DimExpr depth) {
      Tile block = tile;
      for (PrefetchStream& stream : block.streams) {
        stream.start = builder_.advance(stream.start, kType, first * stream.perStep);
      }
      const Refs sums = addProducts(builder_, sliceOf(matmul, first, depth), block, zeros);
      builder_.when(
          equal(start + first, 0), [&] { partial.store(builder_, tile, sums); },
          [&] { partial.store(builder_, tile, partial.plus(builder_, tile, sums)); });
    });
  }

  Ref biasOf(const ChannelGroup& group, Strip strip) {
    strip.first = strip.first + group.first;
    return epilogue_.evaluate(*bias_, Point().across(contraction_.channelAxis.index, strip));
  }

  // Transforms down the columns in place, and puts the guard's estimate where the energy was.
  void transformColumns(const PatchBuffer& patch, const ChannelGroup& group) {
    builder_.loop(group.computed.begin, group.computed.end, shape_.lanes, [&](DimExpr channel) {
      const Ref zero = builder_.zero({kType, shape_.lanes});
      const auto plusGained = [&](Ref sum, int64_t point, Ref term) {
        const Ref gain = builder_.real(kType, transforms_.gainOf(point));
        return builder_.apply(ScalarOp::MulAdd, {gain, term, sum});
      };
      Ref size = zero;
      for (int64_t column = 0; column < side_; ++column) {
        const auto place = [&](int64_t row) { return pointOf(patch, row, column, channel); };
        const Refs sums = loadLine(shape_.lanes, place);
        Ref ofColumn = magnitude(sums[0]);
        for (int64_t row = 1; row < side_; ++row) {
          ofColumn = plusGained(ofColumn, row, magnitude(sums[row]));
        }
        size = plusGained(size, column, ofColumn);
        storeLine(transforms_.toOutput(sums), place);
      }
      const Address energy = pointOf(patch, energyPoint(), channel);
      const Address scale =
          builder_.address(builder_.buffer(scales_), kType, group.first + channel);
      storeVector(
          guard_.error(loadVector(energy, shape_.lanes), loadVector(scale, shape_.lanes), size),
          energy);
    });
  }

  // For each lane, whether the guard allows its channel. An idle one has neither terms nor an
  // error.
  Ref allowed(const PatchBuffer& patch, const ChannelGroup& group, const Strip& strip) {
    const auto load = [&](int64_t point) {
      return builder_.load(pointOf(patch, point, strip.first), kType, strip.lanes, strip.count);
    };
    Ref terms = load(energyPoint() + 1);
    for (int64_t point = energyPoint() + 2; point < points(); ++point) {
      terms = builder_.apply(ScalarOp::Min, {terms, load(point)});
    }
    if (bias_) terms = builder_.apply(ScalarOp::Add, {terms, magnitude(biasOf(group, strip))});
    return guard_.allows(load(energyPoint()), terms);
  }

  Condition allowsAll(const PatchBuffer& patch, const ChannelGroup& group) {
    const Ref refusals = builder_.variable(builder_.zero({DType::Int32, shape_.lanes}));
    forStored(group, [&](const Strip& strip) {
      builder_.set(refusals, builder_.apply(ScalarOp::Select,
                                            {allowed(patch, group, strip), builder_.get(refusals),
                                             builder_.integer(DType::Int32, 1)}));
    });
    const Ref any = builder_.reduceLanes(builder_.get(refusals), ScalarOp::Or);
    return equal(builder_.name(builder_.cast(any, DType::Int64), {0, 1}), 0);
  }

  // Only the last vector of all can be partial.
  void forStored(const ChannelGroup& group, const std::function<void(const Strip&)>& body) {
    const int lanes = shape_.lanes;
    const auto [begin, end] = group.stored;
    const int64_t rest = *contraction_.channels.constant() % lanes;
    const DimExpr boundary = rest == 0 ? end : builder_.name(floorDiv(end, lanes)) * lanes;
    builder_.loop(begin, boundary, lanes, [&](DimExpr first) { body({first, lanes, lanes}); });
    if (rest == 0) return;
    builder_.when(notEqual(boundary, end), [&] { body({boundary, lanes, rest}); });
  }

  // Gives the sums by row, column and channel. Those past the image repeat the last.
  void convolveDirectly(const Dims& corner, const ChannelGroup& group) {
    const Axis& down = contraction_.pixelAxes[1];
    const Axis& across = contraction_.pixelAxes[2];
    const auto cover = [&](DimExpr row, const std::vector<Strip>& channels) {
      Tile tile = {.isRow = false, .channels = channels, .weightsFitFirstLevel = false};
      for (Strip& strip : tile.channels) strip.first = strip.first + group.first;
      for (int64_t column = 0; column < patch_; ++column) {
        const DimExpr x = builder_.name(min(corner[2] + column, across.extent - 1));
        tile.pixels.push_back(Point()
                                  .at(contraction_.pixelAxes[0].index, corner[0])
                                  .at(down.index, corner[1] + row)
                                  .at(across.index, x));
      }
      const Refs zeros(channels.size() * patch_, builder_.zero({kType, shape_.lanes}));
      const DimExpr offset = row * patch_ * width_ + channels[0].first;
      PartialSums{direct_, kType, offset, width_}.store(
          builder_, tile, addProducts(builder_, contraction_, tile, zeros));
    };
    // One size of tile keeps this rare path small.
    auto vectors = static_cast<int>(directSums_ / std::max<int64_t>(patch_, 3));
    while (width_ / shape_.lanes % vectors != 0) --vectors;
    const int64_t block = int64_t{vectors} * shape_.lanes;
    const auto [begin, end] = group.computed;
    builder_.loop(builder_.name(floorDiv(begin, block)) * block, end, block, [&](DimExpr first) {
      builder_.loop(0, min(down.extent - corner[1], patch_), 1,
                    [&](DimExpr row) { cover(row, loop::stripsFor(first, block, shape_.lanes)); });
    });
  }

  void transformOutput(const PatchBuffer& patch, const Dims& corner, const ChannelGroup& group) {
    transformColumns(patch, group);
    const Condition accurate = allowsAll(patch, group);
    builder_.when(accurate, {}, [&] { convolveDirectly(corner, group); });
    const Axis& down = contraction_.pixelAxes[1];
    builder_.loop(0, min(down.extent - corner[1], patch_), 1, [&](DimExpr row) {
      const Point line =
          Point().at(contraction_.pixelAxes[0].index, corner[0]).at(down.index, corner[1] + row);
      forStored(group, [&](Strip strip) {
        Refs transformed = transforms_.toOutput(loadLine(
            strip.lanes, [&](int64_t column) { return pointOf(patch, row, column, strip.first); }));
        const auto mended = [&] {
          const Ref keeps = allowed(patch, group, strip);
          return mapTo(sequence(0, patch_), [&](int64_t column) {
            const Address direct =
                builder_.address(direct_, kType, (row * patch_ + column) * width_ + strip.first);
            return builder_.apply(ScalarOp::Select,
                                  {keeps, transformed[column], loadVector(direct, strip.lanes)});
          });
        };
        Refs outputs = builder_.choose(accurate, [&] { return transformed; }, mended);
        for (Ref& output : outputs) {
          if (bias_) output = builder_.apply(ScalarOp::Add, {output, biasOf(group, strip)});
        }
        strip.first = strip.first + group.first;
        storeRow(line.across(contraction_.channelAxis.index, strip), corner[2], outputs);
      });
    });
  }

  void storeRow(const Point& line, DimExpr first, const Refs& outputs) {
    const Axis& across = contraction_.pixelAxes[2];
    const bool isWhole = mod(across.extent, patch_) == 0;
    if (epilogue_.interleaves(body_.result)) {
      // Those past the end go to the last pixel, whose own result then overwrites them.
      const Points points = mapTo(sequence(0, patch_), [&](int64_t column) {
        const DimExpr x = first + column;
        return line.at(across.index, isWhole ? x : builder_.name(min(x, across.extent - 1)));
      });
      return epilogue_.storeTogether(points, outputs);
    }
    for (int64_t column = 0; column < patch_; ++column) {
      builder_.when(
          column == 0 || isWhole ? allOf({}) : atMost(first + column + 1, across.extent),
          [&] { epilogue_.store(line.at(across.index, first + column), outputs[column]); });
    }
  }

  loop::Builder& builder_;
  Caches caches_;
  const ScalarBody& body_;
  BodyEmitter epilogue_;
  Contraction contraction_;
  std::optional<int> bias_;
  int planes_, scales_;  // buffers
  // Of a patch's pixels, and of its points.
  int64_t patch_, side_;
  // Along each side, the parts of a patch for which the guard has a bound each. Among many zeros,
  // few channels have inputs in all windows of a whole patch.
  int64_t regions_;
  DimExpr planeStride_, panelStride_;
  WinogradTransforms transforms_;
  WinogradGuard guard_;
  int directSums_;  // that the registers hold
  int inputLanes_;
  PatchGrid grid_;
  int64_t panels_;
  EvenPieces groups_;  // of panels
  // The input channels in a slice, and the output channels in a group.
  int64_t slice_, width_ = 0;
  TileShape shape_ = {};
  int64_t tilesInChunk_ = 0;
  DimExpr patchIndex_ = indexSymbol("patch", {0, Range::kNoMax});
  int inputs_ = 0, sums_ = 0, columns_ = 0;  // scratch buffers
  Ref direct_ = loop::kNone;
};

}  // namespace

DimExpr scheduleWinograd(Scheduling& scheduling) { return WinogradSchedule(scheduling).build(); }

}  // namespace pirc::cpu
