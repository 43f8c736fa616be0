// Ops that move values between the channels and the other axes of an image.
#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// `x` has its channels first, and `factor` is positive.
using Shuffle = Tensor (*)(const Call&, Tensor x, int64_t factor);

DimExpr dividedSize(const Call& c, Tensor x, int64_t axis, DimExpr divisor) {
  c.rules().require(equal(mod(x.dim(axis), divisor), 0), [&] {
    return fmt::format("{} does not divide the size {}", divisor.str(), x.dim(axis).str());
  });
  return floorDiv(x.dim(axis), divisor);
}

Tensor pixelShuffle(const Call& c, Tensor x, int64_t factor) {
  const DimExpr channels = dividedSize(c, x, 1, DimExpr(factor) * factor);
  const Tensor split = reshape(x, {x.dim(0), channels, factor, factor, x.dim(2), x.dim(3)});
  return reshape(transpose(split, {0, 1, 4, 2, 5, 3}),
                 {x.dim(0), channels, x.dim(2) * factor, x.dim(3) * factor});
}

Tensor pixelUnshuffle(const Call& c, Tensor x, int64_t factor) {
  const DimExpr height = dividedSize(c, x, 2, factor);
  const DimExpr width = dividedSize(c, x, 3, factor);
  const Tensor split = reshape(x, {x.dim(0), x.dim(1), height, factor, width, factor});
  return reshape(transpose(split, {0, 1, 3, 5, 2, 4}),
                 {x.dim(0), x.dim(1) * factor * factor, height, width});
}

Tensor channelShuffle(const Call& c, Tensor x, int64_t groups) {
  const Dims split = {x.dim(0), groups, dividedSize(c, x, 1, groups), x.dim(2), x.dim(3)};
  return reshape(moveAxis(reshape(x, split), 1, 2), x.shape());
}

// Within each clip of `frames`, some channels come from the frame before and some from the next.
Tensor temporalShift(const Call& c, Tensor x, int64_t frames) {
  const Tensor clips =
      reshape(x, {dividedSize(c, x, 0, frames), frames, x.dim(1), x.dim(2), x.dim(3)});
  const Tensor channel = iotaAlong(c.builder(), x.dim(1), 2, 5);
  const Tensor channels = sizeAs(c.builder(), DType::Float32, x.dim(1));
  const auto isAmongFirst = [&](double share) {
    return cast(isLess(channel, cast(channels * share, DType::Int64)), DType::Int64);
  };
  const Tensor fromBefore = isAmongFirst(c.real("shift_ratio"));
  const Tensor moved = isAmongFirst(2 * c.real("shift_ratio"));
  const Tensor shift = moved - fromBefore * 2;
  const Tensor source = iotaAlong(c.builder(), frames, 1, 5) + shift;
  const Tensor inside = isWithin(source, frames);
  return reshape(select(inside, gather(clips, Tensors{source}, Ints{1}), 0), x.shape());
}

void declare(Declarer& ops, const std::string& name, const std::string& factorName, Shuffle shuffle,
             std::string_view otherAttributes = "") {
  ops.define(name, fmt::format("Tensor x, int {}=1, {}str data_format='NCHW' -> Tensor(out)",
                               factorName, otherAttributes))
      .legacy(name)
      .expands([=](const Call& c) {
        expectRank(c.x(), 4, "the input");
        const int64_t factor = positiveInts(c, factorName, 1)[0];
        return inChannelsFirst(c, c.x(), [&](Tensor x) { return shuffle(c, x, factor); });
      });
}

}  // namespace

void declareShuffles(Declarer& ops) {
  declare(ops, "pixel_shuffle", "upscale_factor", pixelShuffle);
  declare(ops, "pixel_unshuffle", "downscale_factor", pixelUnshuffle);
  declare(ops, "channel_shuffle", "groups", channelShuffle);
  declare(ops, "shuffle_channel", "group", channelShuffle);
  declare(ops, "temporal_shift", "seg_num", temporalShift, "float shift_ratio=0.25, ");
}

}  // namespace pirc::paddle
