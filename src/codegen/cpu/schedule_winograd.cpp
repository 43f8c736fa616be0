// A Winograd convolution in one kernel. A task takes a chunk of patches and a group of output
// channels through three phases, which pass their results on in scratch memory:
//   1. The input's transform gives each patch a vector of input channels at each point.
//   2. At each point, a matmul with the patches for rows turns those into output channels.
//   3. The inverse transform gives the patches' pixels, which go through the kernel's tail.
// A deep input goes through the first two in slices.
#include "codegen/cpu/blocking.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/tile_shape.h"
#include "codegen/index_symbols.h"
#include "ops/prim.h"
#include "ops/prim/winograd.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

using loop::Address;
using loop::Ref;
using loop::Refs;

// Along one axis. A root and its negative share the even and the odd terms.
class WinogradTransforms {
 public:
  WinogradTransforms(loop::Builder& builder, int64_t patch)
      : builder_(builder), patch_(patch), roots_(prim::winogradRoots(patch)) {}

  // Each point weighs the inputs by the polynomial whose zeros are the other finite points.
  Refs ofInput(const Refs& inputs) {
    const auto terms = [&](size_t first, std::optional<double> leftOut) {
      const std::vector<double> coefficients = evenPolynomial(leftOut);
      Ref sum = inputs[first + 2 * (coefficients.size() - 1)];
      for (size_t i = coefficients.size() - 1; i-- > 0;) {
        sum = plus(sum, coefficients[i], inputs[first + 2 * i]);
      }
      return sum;
    };
    Refs values = {terms(0, std::nullopt)};
    for (const double root : roots_) {
      const Ref even = terms(2, root);
      const Ref odd = terms(1, root);
      values.insert(values.end(), {plus(even, root, odd), plus(even, -root, odd)});
    }
    values.push_back(terms(1, std::nullopt));
    return values;
  }

  // Output `i` weighs each finite point by its `i`th power.
  Refs toOutput(const Refs& values) {
    Refs outputs(patch_, loop::kNone);
    outputs.front() = values.front();
    outputs.back() = values.back();
    for (size_t pair = 0; pair < roots_.size(); ++pair) {
      double power = 1;
      for (size_t i = 0; i < outputs.size(); ++i, power *= roots_[pair]) {
        const Ref both = plus(values[2 * pair + 1], i % 2 == 0 ? 1 : -1, values[2 * pair + 2]);
        outputs[i] = plus(outputs[i], power, both);
      }
    }
    return outputs;
  }

 private:
  // The product of x^2 - root^2, by rising powers of x^2.
  std::vector<double> evenPolynomial(std::optional<double> leftOut) const {
    std::vector<double> coefficients = {1};
    for (const double root : roots_) {
      if (root == leftOut) continue;
      coefficients.insert(coefficients.begin(), 0);
      for (size_t i = 0; i + 1 < coefficients.size(); ++i) {
        coefficients[i] -= root * root * coefficients[i + 1];
      }
    }
    return coefficients;
  }

  Ref plus(Ref sum, double factor, Ref term) {
    const Ref number = builder_.real(DType::Float32, factor);
    if (sum == loop::kNone) return builder_.apply(ScalarOp::Mul, {number, term});
    if (std::abs(factor) != 1) return builder_.apply(ScalarOp::MulAdd, {number, term, sum});
    return builder_.apply(factor > 0 ? ScalarOp::Add : ScalarOp::Sub, {sum, term});
  }

  loop::Builder& builder_;
  int64_t patch_;
  std::span<const double> roots_;
};

class WinogradSchedule {
 public:
  explicit WinogradSchedule(Scheduling& scheduling)
      : builder_(scheduling.builder),
        tail_(builder_, scheduling.body, scheduling.unit, scheduling.resultBuffer()),
        it_(scheduling.kernel, scheduling.body, scheduling.views),
        side_(*scheduling.body.contraction->operand(1)->type.shape[2].constant()),
        patch_(side_ + 1 - prim::kWinogradTaps),
        transforms_(builder_, patch_),
        inputLanes_(scheduling.unit.lanesFor(it_.dtype, it_.depth)),
        grid_({it_.pixelAxes[0].extent, ceilDiv(it_.pixelAxes[1].extent, patch_),
               ceilDiv(it_.pixelAxes[2].extent, patch_)}),
        panels_(*ceilDiv(it_.channels, prim::kPanelWidth).constant()),
        groups_(panels_, kPanelsInGroup),
        slice_(chooseSlice()) {
    invariant(it_.inputDepthStride == 1, "a Winograd convolution's channels are not last");
    width_ = *min(groups_.size * prim::kPanelWidth, it_.channels).constant();
    Contraction group = it_;
    group.channels = width_;
    // Only the last chunk has a ragged end, so an unknown number of patches counts as a round one.
    constexpr int64_t kRoundCount = 240;
    shape_ =
        chooseTile(group, product(grid_).constant().value_or(kRoundCount), false, scheduling.unit);
    width_ = piecesOf(width_, shape_.lanes) * shape_.lanes;
    tilesInChunk_ = chooseChunk();
    const int64_t patches = tilesInChunk_ * shape_.pixels;
    inputs_ = builder_.addScratch(patches * patchStride(slice_) * kElementBytes);
    sums_ = builder_.addScratch(patches * patchStride(width_) * kElementBytes);
  }

  DimExpr build() {
    const DimExpr patches = product(grid_);
    const EvenPieces chunks(ceilDiv(patches, shape_.pixels), tilesInChunk_);
    return builder_.forTasks({chunks.count, groups_.count}, [&](const Dims& task) {
      const DimExpr length = chunks.size * shape_.pixels;
      const DimExpr first = builder_.name(task[0] * length);
      const DimExpr count = builder_.name(builder_.index(min(patches - first, length)),
                                          {1, tilesInChunk_ * shape_.pixels});
      // The last group moves back until it fits.
      const DimExpr panel = builder_.name(min(task[1] * groups_.size, panels_ - groups_.size));
      forSlices(builder_, it_.depth, slice_, [&](DimExpr start, DimExpr depth) {
        const Contraction slice = sliceOf(it_, start, depth);
        forPatches(first, count, [&](DimExpr number, const Dims& corner) {
          transformInput(slice, number, corner);
        });
        multiply(slice, start, panel, count, cornerOf(first + count));
      });
      forPatches(first, count, [&](DimExpr number, const Dims& corner) {
        transformOutput(number, corner, panel * prim::kPanelWidth);
      });
    });
  }

 private:
  static constexpr int64_t kElementBytes = sizeof(float);
  // Each group transforms the input anew, which at 64 channels costs a tenth of its products.
  static constexpr int64_t kPanelsInGroup = 4;
  static constexpr int64_t kPointsAhead = 2;

  int64_t points() const { return side_ * side_; }
  // An odd number of cache lines, so that a tile's rows fall into different sets.
  int64_t patchStride(int64_t channels) const {
    return (piecesOf(points() * channels, prim::kPanelWidth) | 1) * prim::kPanelWidth;
  }

  bool weightsComeFromAfar() const {
    return *(it_.panelStride * panels_ * kElementBytes).constant() > kCachedWeightBytes;
  }

  // Thin slices leave room for more patches, but each slice loads and stores all the sums.
  int64_t chooseSlice() const {
    // At 256 channels, slices of 32 take 14% longer than those of 64.
    const EvenPieces slices(ceilDiv(it_.depth, prim::kPanelWidth), weightsComeFromAfar() ? 4 : 6);
    return *slices.size.constant() * prim::kPanelWidth;
  }

  // A chunk uses each weight once, so where those must be fetched it is as long as can be.
  int64_t chooseChunk() const {
    constexpr int64_t kShortChunk = 12;
    const int64_t fitting =
        loop::kMostScratchBytes / ((patchStride(slice_) + patchStride(width_)) * kElementBytes);
    const int64_t wanted = weightsComeFromAfar() ? fitting : kShortChunk + shape_.pixels - 1;
    return std::min({wanted, fitting, (product(grid_) + shape_.pixels - 1).range().max}) /
           shape_.pixels;
  }

  // Gives each patch's number in the chunk, and its first output pixel.
  void forPatches(DimExpr first, DimExpr count,
                  const std::function<void(DimExpr, const Dims&)>& body) {
    const DimExpr length = grid_[2];
    const DimExpr lastRow = builder_.name(floorDiv(builder_.name(first + count - 1), length));
    builder_.loop(builder_.name(floorDiv(first, length)), lastRow + 1, 1, [&](DimExpr row) {
      const DimExpr image = builder_.name(floorDiv(row, grid_[1]));
      const DimExpr y =
          builder_.name(builder_.index(row - image * grid_[1]), rangeBetween(0, max(grid_[1], 2)));
      const DimExpr before = builder_.name(row * length - first);
      builder_.loop(max(-before, 0), min(count - before, length), 1,
                    [&](DimExpr x) { body(before + x, {image, y * patch_, x * patch_}); });
    });
  }

  // A patch's values in one scratch buffer, which has `channels` for each point.
  struct Parked {
    int buffer;
    int64_t channels;
    DimExpr number;
  };

  Address pointOf(const Parked& patch, DimExpr row, DimExpr column, DimExpr channel) {
    return builder_.address(builder_.buffer(patch.buffer), it_.dtype,
                            patch.number * patchStride(patch.channels) +
                                (row * side_ + column) * patch.channels + channel);
  }

  Refs loadLine(int lanes, const std::function<Address(int64_t)>& place) {
    return mapTo(sequence(0, side_),
                 [&](int64_t i) { return builder_.load(place(i), it_.dtype, lanes, lanes); });
  }

  void storeLine(const Refs& values, const std::function<Address(int64_t)>& place) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      builder_.store(values[i], place(i), builder_.typeOf(values[i]).lanes);
    }
  }

  DimExpr inputOffset(const Contraction& slice, const Dims& corner, DimExpr row,
                      DimExpr column) const {
    return substitute(slice.inputOffset, Point().at(it_.pixelAxes[0].index, corner[0]).indices) +
           (it_.windows[0].start(corner[1]) + row) * it_.windows[0].inputStride +
           (it_.windows[1].start(corner[2]) + column) * it_.windows[1].inputStride;
  }

  // Down the columns, and then along the rows in place. Scratch is filled by whole vectors.
  void transformInput(const Contraction& slice, DimExpr number, const Dims& corner) {
    const Parked patch = {inputs_, slice_, number};
    const WindowAxis& down = it_.windows[0];
    const WindowAxis& across = it_.windows[1];
    builder_.loop(0, side_, 1, [&](DimExpr column) {
      const DimExpr x = across.start(corner[2]) + column;
      const Refs pixels = mapTo(sequence(0, side_), [&](int64_t row) {
        const DimExpr y = down.start(corner[1]) + row;
        const Address at = builder_.address(builder_.buffer(it_.inputBuffer), it_.dtype,
                                            inputOffset(slice, corner, row, column));
        const Ref inside = builder_.apply(ScalarOp::And, {builder_.within(y, down.inputSize),
                                                          builder_.within(x, across.inputSize)});
        return builder_.apply(ScalarOp::Select, {inside, builder_.pointer(at),
                                                 builder_.zeros(slice_ * kElementBytes)});
      });
      builder_.forSlots(0, slice.depth, inputLanes_, 1, [&](const std::vector<Slot>& slots) {
        const Slot& slot = slots[0];
        const Refs inputs = mapTo(pixels, [&](Ref pixel) {
          return builder_.load(builder_.address(pixel, it_.dtype, slot.first), it_.dtype,
                               slot.lanes, slot.count);
        });
        storeLine(transforms_.ofInput(inputs),
                  [&](int64_t row) { return pointOf(patch, row, column, slot.first); });
      });
    });
    builder_.loop(0, side_, 1, [&](DimExpr row) {
      builder_.loop(0, slice.depth, inputLanes_, [&](DimExpr channel) {
        const auto place = [&](int64_t column) { return pointOf(patch, row, column, channel); };
        storeLine(transforms_.ofInput(loadLine(inputLanes_, place)), place);
      });
    });
  }

  Dims cornerOf(DimExpr patch) {
    const DimExpr row = builder_.name(floorDiv(builder_.name(patch), grid_[2]));
    const DimExpr image = builder_.name(floorDiv(row, grid_[1]));
    return {image, (row - image * grid_[1]) * patch_, (patch - row * grid_[2]) * patch_};
  }

  // Unless it wraps, the next chunk reads a stretch of a few rows: one for each row of points.
  std::vector<Stream> comingInput(const Dims& corner, DimExpr point, DimExpr turn, int64_t turns) {
    if (it_.depth.range().max > slice_ || it_.windows[1].inputStride != it_.depth) return {};
    const int64_t perStep = piecesOf(tilesInChunk_ * shape_.pixels * patch_, side_ * turns);
    const DimExpr row = builder_.name(floorDiv(point, side_));
    const DimExpr stepsBefore = ((point - row * side_) * turns + turn) * it_.depth;
    return {{builder_.address(builder_.buffer(it_.inputBuffer), it_.dtype,
                              inputOffset(it_, corner, row, 0) + stepsBefore * perStep),
             perStep}};
  }

  // The last tile's idle rows compute on whatever the scratch holds, and nothing reads their sums.
  void multiply(const Contraction& slice, DimExpr start, DimExpr panel, DimExpr count,
                const Dims& nextCorner) {
    const DimExpr tiles = builder_.name(ceilDiv(count, shape_.pixels));
    const DimExpr pointStride = it_.windows[1].weightStride;
    const int64_t turns = piecesOf(width_, shape_.channels()) * tilesInChunk_;
    builder_.loop(0, points(), 1, [&](DimExpr point) {
      Contraction matmul = slice;
      matmul.windows.clear();
      matmul.inputBuffer = inputs_;
      matmul.inputOffset = patchIndex_ * patchStride(slice_) + point * slice_;
      matmul.weightOffset = slice.weightOffset + panel * it_.panelStride + point * pointStride;
      const DimExpr comingWeights = matmul.weightOffset + kPointsAhead * pointStride;
      const auto forBlock = [&](const std::vector<Slot>& channels) {
        builder_.loop(0, tiles, 1, [&](DimExpr number) {
          const DimExpr turn = floorDiv(channels[0].first, shape_.channels()) * tiles + number;
          Tile tile = {.channels = channels, .weightsAreNear = false};
          tile.streams = weightsComeFromAfar()
                             ? shareOfWeights(builder_, matmul, comingWeights,
                                              *groups_.size.constant(), turn, turns)
                             : comingInput(nextCorner, point, turn, turns);
          addToSums(matmul, tile, number * shape_.pixels, point, equal(start, 0));
        });
      };
      builder_.forSlots(0, width_, shape_.lanes, shape_.vectors, forBlock);
    });
  }

  void addToSums(const Contraction& matmul, Tile tile, DimExpr firstPatch, DimExpr point,
                 const Condition& isFirstSlice) {
    tile.pixels = mapTo(sequence(0, shape_.pixels),
                        [&](int64_t i) { return Point().at(patchIndex_, firstPatch + i); });
    const DimExpr offset =
        firstPatch * patchStride(width_) + point * width_ + tile.channels[0].first;
    const ParkedSums parked = {sums_, it_.dtype, offset, patchStride(width_)};
    const Ref zero = builder_.zero({it_.dtype, shape_.lanes});
    const Refs before = builder_.choose(
        isFirstSlice, [&] { return Refs(tile.channels.size() * tile.pixels.size(), zero); },
        [&] { return parked.load(builder_, tile); });
    parked.store(builder_, tile, addProducts(builder_, matmul, tile, before));
  }

  void transformOutput(DimExpr number, const Dims& corner, DimExpr firstChannel) {
    const Parked patch = {sums_, width_, number};
    builder_.loop(0, side_, 1, [&](DimExpr column) {
      builder_.loop(0, width_, shape_.lanes, [&](DimExpr channel) {
        const auto place = [&](int64_t row) { return pointOf(patch, row, column, channel); };
        storeLine(transforms_.toOutput(loadLine(shape_.lanes, place)), place);
      });
    });
    const Axis& down = it_.pixelAxes[1];
    const Axis& across = it_.pixelAxes[2];
    const bool wholeGroups = mod(it_.channels, prim::kPanelWidth) == 0;
    const DimExpr channels =
        wholeGroups ? width_ : builder_.name(min(it_.channels - firstChannel, width_));
    builder_.loop(0, min(down.extent - corner[1], patch_), 1, [&](DimExpr row) {
      const Point line =
          Point().at(it_.pixelAxes[0].index, corner[0]).at(down.index, corner[1] + row);
      builder_.forSlots(0, channels, shape_.lanes, 1, [&](const std::vector<Slot>& slots) {
        Slot slot = slots[0];
        const Refs outputs = transforms_.toOutput(loadLine(
            slot.lanes, [&](int64_t column) { return pointOf(patch, row, column, slot.first); }));
        slot.first = slot.first + firstChannel;
        for (int64_t column = 0; column < patch_; ++column) {
          const DimExpr x = corner[2] + column;
          const auto store = [&] {
            tail_.store(line.at(across.index, x).across(it_.channelAxis.index, slot),
                        outputs[column]);
          };
          const bool exists = column == 0 || mod(across.extent, patch_) == 0;
          builder_.when(exists ? allOf({}) : atMost(x + 1, across.extent), store);
        }
      });
    });
  }

  loop::Builder& builder_;
  BodyEmitter tail_;
  Contraction it_;
  // Of a patch's points, and of its pixels.
  int64_t side_, patch_;
  WinogradTransforms transforms_;
  int inputLanes_;
  Dims grid_;  // of patches: images, rows and columns
  int64_t panels_;
  EvenPieces groups_;  // of panels
  // The input channels in a slice, and the output channels in a group.
  int64_t slice_, width_ = 0;
  TileShape shape_ = {};
  int64_t tilesInChunk_ = 0;
  DimExpr patchIndex_ = indexSymbol("patch", {0, Range::kNoMax});
  int inputs_ = 0, sums_ = 0;  // scratch buffers
};

}  // namespace

DimExpr scheduleWinograd(Scheduling& scheduling) { return WinogradSchedule(scheduling).build(); }

}  // namespace pirc::cpu
