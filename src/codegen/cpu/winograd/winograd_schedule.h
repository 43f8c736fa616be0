// A Winograd convolution in one kernel. A task takes a chunk of patches and a group of output
// channels through three phases, which pass their results on in scratch memory:
//   1. The input's transform gives each patch a vector of input channels at each point.
//   2. At each point, a matmul with the patches for rows turns those into output channels.
//   3. The inverse transform gives the patches' pixels, which go through the kernel's epilogue.
// A deep input goes through the first two in slices. The guard's factors are computed as further
// points, and a patch's channel that it refuses is computed directly before the epilogue. Where
// threads would be idle, a task is divided by panels of channels, and then by tiles of patches.
#pragma once

#include "codegen/body/index_symbols.h"
#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/schedule.h"
#include "codegen/cpu/task_parts.h"
#include "codegen/cpu/winograd/guard.h"
#include "codegen/cpu/winograd/patch_grid.h"
#include "codegen/cpu/winograd/transforms.h"
#include "ops/builtin.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace pirc::cpu {

class WinogradSchedule {
 public:
  explicit WinogradSchedule(Scheduling& scheduling);
  DimExpr build();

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

  // A patch's values in one scratch buffer, which has `channels` for each point.
  struct PatchBuffer {
    int buffer;
    int64_t channels;
    DimExpr number;
  };

  loop::Address pointOf(const PatchBuffer& patch, DimExpr point, DimExpr channel) {
    return builder_.address(
        builder_.buffer(patch.buffer), kType,
        patch.number * patchStride(patch.channels) + point * patch.channels + channel);
  }

  loop::Address pointOf(const PatchBuffer& patch, DimExpr row, DimExpr column, DimExpr channel) {
    return pointOf(patch, row * side_ + column, channel);
  }

  loop::Ref loadVector(loop::Address address, int lanes) {
    return builder_.load(address, kType, lanes, lanes);
  }

  void storeVector(loop::Ref value, loop::Address address) {
    builder_.store(value, address, builder_.typeOf(value).lanes);
  }

  loop::Refs loadLine(int lanes, const std::function<loop::Address(int64_t)>& place) {
    return mapTo(sequence(0, side_), [&](int64_t i) { return loadVector(place(i), lanes); });
  }

  void storeLine(const loop::Refs& values, const std::function<loop::Address(int64_t)>& place) {
    for (int64_t i = 0; i < std::ssize(values); ++i) storeVector(values[i], place(i));
  }

  loop::Ref magnitude(loop::Ref value) { return builder_.apply(ScalarOp::Abs, {value}); }

  ChannelGroup groupOf(DimExpr number, IndexRange panels);
  void computeTask(DimExpr first, DimExpr count, const ChannelGroup& group);
  bool weightsExceedCache() const;
  int64_t chooseSlice() const;
  int64_t chooseChunk() const;
  std::vector<PrefetchStream> prefetchOfInput(const Dims& corner, DimExpr point, DimExpr sharer,
                                              int64_t sharers);
  void multiply(const Contraction& slice, DimExpr start, const ChannelGroup& group, DimExpr count,
                const Dims& nextCorner);
  void forBlocks(const ChannelGroup& group,
                 const std::function<void(const std::vector<Strip>&)>& body);
  void addToSums(const Contraction& matmul, Tile tile, DimExpr firstPatch, DimExpr point,
                 DimExpr start);

  // ---- In winograd_input.cpp

  void transformInput(const Contraction& slice, DimExpr number, const Dims& corner);
  loop::Refs leastOfRegions(const loop::Refs& magnitudes, const Dims& corner, size_t axis);

  // ---- In winograd_output.cpp

  loop::Ref biasOf(const ChannelGroup& group, Strip strip);
  void transformColumns(const PatchBuffer& patch, const ChannelGroup& group);
  loop::Ref allowed(const PatchBuffer& patch, const ChannelGroup& group, const Strip& strip);
  Condition allowsAll(const PatchBuffer& patch, const ChannelGroup& group);
  void forStored(const ChannelGroup& group, const std::function<void(const Strip&)>& body);
  void convolveDirectly(const Dims& corner, const ChannelGroup& group);
  void transformOutput(const PatchBuffer& patch, const Dims& corner, const ChannelGroup& group);
  void storeRow(const Point& line, DimExpr first, const loop::Refs& outputs);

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
  loop::Ref direct_ = loop::kNone;
};

}  // namespace pirc::cpu
