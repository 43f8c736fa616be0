// The last phase of winograd_schedule.h: the guard's verdict, and the results.
#include "codegen/cpu/winograd/winograd_schedule.h"

namespace pirc::cpu {

using loop::Address;
using loop::Ref;
using loop::Refs;

Ref WinogradSchedule::biasOf(const ChannelGroup& group, Strip strip) {
  strip.first = strip.first + group.first;
  return epilogue_.evaluate(*bias_, Point().across(contraction_.channelAxis.index, strip));
}

// Transforms down the columns in place, and puts the guard's estimate where the energy was.
void WinogradSchedule::transformColumns(const PatchBuffer& patch, const ChannelGroup& group) {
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
    const Address scale = builder_.address(builder_.buffer(scales_), kType, group.first + channel);
    storeVector(
        guard_.error(loadVector(energy, shape_.lanes), loadVector(scale, shape_.lanes), size),
        energy);
  });
}

// For each lane, whether the guard allows its channel. An idle one has neither terms nor an
// error.
Ref WinogradSchedule::allowed(const PatchBuffer& patch, const ChannelGroup& group,
                              const Strip& strip) {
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

Condition WinogradSchedule::allowsAll(const PatchBuffer& patch, const ChannelGroup& group) {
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
void WinogradSchedule::forStored(const ChannelGroup& group,
                                 const std::function<void(const Strip&)>& body) {
  const int lanes = shape_.lanes;
  const auto [begin, end] = group.stored;
  const int64_t rest = *contraction_.channels.constant() % lanes;
  const DimExpr boundary = rest == 0 ? end : builder_.name(floorDiv(end, lanes)) * lanes;
  builder_.loop(begin, boundary, lanes, [&](DimExpr first) { body({first, lanes, lanes}); });
  if (rest == 0) return;
  builder_.when(notEqual(boundary, end), [&] { body({boundary, lanes, rest}); });
}

// Gives the sums by row, column and channel. Those past the image repeat the last.
void WinogradSchedule::convolveDirectly(const Dims& corner, const ChannelGroup& group) {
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

void WinogradSchedule::transformOutput(const PatchBuffer& patch, const Dims& corner,
                                       const ChannelGroup& group) {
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

void WinogradSchedule::storeRow(const Point& line, DimExpr first, const Refs& outputs) {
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
    builder_.when(column == 0 || isWhole ? allOf({}) : atMost(first + column + 1, across.extent),
                  [&] { epilogue_.store(line.at(across.index, first + column), outputs[column]); });
  }
}

}  // namespace pirc::cpu
