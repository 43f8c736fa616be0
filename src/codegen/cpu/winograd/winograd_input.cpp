// The first phase of winograd_schedule.h, with the guard's factors.
#include "codegen/cpu/winograd/winograd_schedule.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;
using loop::Refs;

// Down the columns, and then along the rows in place. Scratch is filled by whole vectors.
void WinogradSchedule::transformInput(const Contraction& slice, DimExpr number,
                                      const Dims& corner) {
  const PatchBuffer patch = {inputs_, slice_, number};
  const PatchBuffer columns = {columns_, slice_, 0};
  builder_.loop(0, side_, 1, [&](DimExpr column) {
    const Refs pixels =
        grid_.inputColumn(slice, corner, column, builder_.zeros(slice_ * kElementBytes));
    builder_.forStrips(0, slice.depth, inputLanes_, 1, [&](const std::vector<Strip>& strips) {
      const Strip& strip = strips[0];
      const Refs inputs = mapTo(pixels, [&](Ref pixel) {
        const Address at = builder_.address(pixel, slice.types.left, strip.first);
        return builder_.cast(builder_.load(at, slice.types.left, strip.lanes, strip.count), kType);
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
Refs WinogradSchedule::leastOfRegions(const Refs& magnitudes, const Dims& corner, size_t axis) {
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

}  // namespace pirc::cpu
