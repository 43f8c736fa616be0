#include "ops/paddle/sampling.h"

#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// The positions before `axis` are whole already.
Tensor blendFrom(size_t axis, Tensor x, Tensors positions, const std::optional<Tensor>& images) {
  if (axis == positions.size()) return readPixels(x, positions, images);
  const Tensor below = floor(positions[axis]);
  const Tensor weight = positions[axis] - below;
  positions[axis] = below;
  const Tensor low = blendFrom(axis + 1, x, positions, images);
  const Tensor lowPart = low * (1 - weight);
  positions[axis] = below + 1;
  return blendFrom(axis + 1, x, positions, images) * weight + lowPart;
}

// From the grid's range of -1 to 1 to pixels, along an axis of `size`.
Tensor pixelPosition(const Call& c, Tensor coordinate, DimExpr size) {
  const auto real = [&](DimExpr value) { return sizeAs(c.builder(), coordinate.dtype(), value); };
  const bool corners = c.flag("align_corners");
  const double margin = corners ? 0 : 0.5;
  const DimExpr span = corners ? size - 1 : size;
  const Tensor shifted = coordinate + 1;
  Tensor position = shifted * (real(span) * 0.5) - margin;
  const std::string padding = c.oneOf("padding_mode", {"zeros", "border", "reflection"});
  if (padding == "zeros") return position;
  if (padding == "reflection") {
    const Tensor period = real(max(span * 2, 1));
    const Tensor distance = abs(position + margin);
    const Tensor phase = distance - floor(distance / period) * period;
    position = atMost(phase, period - phase) - margin;
  }
  return clamp(position, 0, real(size - 1));
}

// The grid's last axis lists the coordinates from the innermost spatial axis outwards.
Tensor gridSample(const Call& c) {
  const Tensor x = c.x();
  const Tensor grid = c.tensor("grid");
  if (x.rank() != 5) expectRank(x, 4, "the input");
  expectRank(grid, x.rank(), "the grid");
  requireNonEmptyImage(c, x);
  c.rules().unify({grid.dim(0), grid.dim(-1)}, {x.dim(0), x.rank() - 2},
                  "the grid's first and last sizes and [batch, spatial axes]");
  const Tensors positions = mapTo(sequence(2, x.rank()), [&](int64_t axis) {
    return pixelPosition(c, slice(moveAxis(grid, -1, 1), 1, x.rank() - 1 - axis, 1), x.dim(axis));
  });
  if (c.oneOf("mode", {"bilinear", "nearest"}) == "bilinear") {
    return readBetweenPixels(x, positions);
  }
  return readPixels(x, mapTo(positions, [&](Tensor position) {
                      return c.flag("ties_away") ? roundHalfAway(position)
                                                 : apply(ScalarOp::RoundEven, {position});
                    }));
}

// `theta` is [N, axes, axes + 1], and the grid is [N, spatial..., axes].
Tensor affineGrid(const Call& c) {
  const Tensor theta = c.tensor("theta");
  const Dims image = c.sizes("output_shape");
  const int64_t rank = std::ssize(image);
  if (rank != 4 && rank != 5) fail("output_shape must be 4 or 5 sizes, but is {}", str(image));
  expectRank(theta, 3, "theta");
  c.rules().unify(theta.shape(), {theta.dim(0), rank - 2, rank - 1},
                  "the shape of theta and that of an affine map");
  Dims spread(rank, 1);
  spread.front() = theta.dim(0);
  spread.back() = rank - 2;
  const auto column = [&](int64_t index) { return reshape(slice(theta, 2, index, 1), spread); };
  const auto real = [&](DimExpr value) { return sizeAs(c.builder(), theta.dtype(), value); };
  Tensor grid = column(rank - 2);
  for (int64_t axis = 2; axis < rank; ++axis) {
    const DimExpr size = image[axis];
    const Tensor index = cast(iotaAlong(c.builder(), size, axis - 1, rank), theta.dtype()) * 2;
    const bool corners = c.flag("align_corners");
    const Tensor extent = real(corners ? max(size - 1, 1) : size);
    const Tensor coordinate = (corners ? index : index + 1) / extent - 1;
    grid = grid + coordinate * column(rank - 1 - axis);
  }
  return grid;
}

}  // namespace

Tensor readPixels(Tensor x, const Tensors& positions, const std::optional<Tensor>& images) {
  Tensors indices = mapTo(positions, [](Tensor position) { return cast(position, DType::Int64); });
  Ints axes = sequence(2, x.rank());
  Tensor inside = isWithin(indices[0], x.dim(2));
  for (size_t i = 1; i < indices.size(); ++i) {
    inside = both(inside, isWithin(indices[i], x.dim(axes[i])));
  }
  if (images) {
    indices.push_back(alongAxis(*images, 0, x.rank()));
    axes.push_back(0);
  }
  return select(inside, gather(x, indices, axes), 0);
}

Tensor readBetweenPixels(Tensor x, const Tensors& positions, const std::optional<Tensor>& images) {
  return blendFrom(0, x, positions, images);
}

void declareSampling(Declarer& ops) {
  ops.define("grid_sample",
             "Tensor x, Tensor grid, str mode='bilinear', str padding_mode='zeros', "
             "bool align_corners=true, bool ties_away=false -> Tensor(out)")
      .legacy("grid_sampler", "Output=out", {{"ties_away", true}})
      .inFloat32()
      .expands(gridSample);

  ops.define("affine_grid",
             "Tensor theta, IntArray output_shape, bool align_corners=true -> Tensor(out)")
      .legacy("affine_grid", "OutputShape=output_shape, Output=out")
      .inFloat32()
      .expands(affineGrid);
}

}  // namespace pirc::paddle
