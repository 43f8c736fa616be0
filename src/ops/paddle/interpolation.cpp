#include <bit>

#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

struct ResizedAxis {
  int64_t axis;
  DimExpr from, to;
  std::optional<float> scale;  // if it, and not the two sizes, sets the sampling step
};

std::vector<ResizedAxis> resizedAxes(const Call& c, Tensor x) {
  const size_t count = x.rank() - 2;
  std::vector<double> scales;
  if (!c.has("size_tensor")) scales = c.reals(c.has("scale_tensor") ? "scale_tensor" : "scale");
  if (scales.size() == 1) scales.resize(count, scales[0]);
  if (!scales.empty() && (scales.size() != count || !(std::ranges::min(scales) > 0))) {
    fail("the scale must be {} positive numbers", count);
  }

  Dims sizes;
  if (c.has("size_tensor") || c.has("out_size")) {
    sizes = c.sizes(c.has("size_tensor") ? "size_tensor" : "out_size");
  } else if (!scales.empty()) {
    for (size_t i = 0; i < count; ++i) {
      sizes.push_back(c.rules().context().scaled(x.shape()[i + 2], static_cast<float>(scales[i])));
    }
  } else {
    sizes = {c.dim("out_d"), c.dim("out_h"), c.dim("out_w")};
    sizes.erase(sizes.begin(), sizes.end() - static_cast<int64_t>(count));
  }
  const auto complaint = [&] {
    return fmt::format("the new size must be {} positive numbers, but is {}", count, str(sizes));
  };
  if (sizes.size() != count) fail("{}", complaint());

  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    c.rules().require(pirc::atLeast(sizes[i], 1), complaint);
    axes.push_back({static_cast<int64_t>(i) + 2, x.shape()[i + 2], sizes[i]});
    if (!scales.empty()) axes.back().scale = static_cast<float>(scales[i]);
  }
  return axes;
}

// The distance between samples, with Paddle's float32 rounding, which decides ties.
Tensor samplingStep(const Call& c, const ResizedAxis& a, const std::vector<ResizedAxis>& all) {
  Builder& builder = c.builder();
  const auto real = [&](DimExpr size) { return sizeAs(builder, DType::Float32, size); };
  if (c.flag("align_corners")) {
    const Tensor span = real(a.from - 1);
    return span / real(max(a.to - 1, 1));
  }
  const Tensor size = real(a.to);
  Tensor step = a.scale ? scalar(builder, DType::Float32, 1.0 / *a.scale) : real(a.from) / size;
  if (a.scale) {
    // A scale that changes no size is a copy.
    DimExpr change = 0;
    for (const ResizedAxis& any : all) change = change + max(any.to - any.from, any.from - any.to);
    if (change.range().min < 1) step = select(isEqual(real(change), 0), 1, step);
  }
  return select(isLess(1, size), step, 0);
}

// A power of two makes the float32 arithmetic exact, and so the index a formula.
std::optional<int64_t> exactFactor(const ResizedAxis& a) {
  const std::optional<DimExpr> ratio = exactDiv(a.to, a.from);
  const int64_t factor = ratio ? ratio->constant().value_or(0) : 0;
  if (factor < 1 || !std::has_single_bit(static_cast<uint64_t>(factor))) return std::nullopt;
  if (a.scale && *a.scale != static_cast<float>(factor)) return std::nullopt;
  return factor;
}

Tensor sampleNearest(const Call& c, Tensor x, const ResizedAxis& a,
                     const std::vector<ResizedAxis>& all) {
  const Tensor index = iota(c.builder(), a.to);
  const bool alignCorners = c.flag("align_corners");
  if (const std::optional<int64_t> factor = exactFactor(a); factor && !alignCorners) {
    return gather(x, floorDivide(index, static_cast<double>(*factor)), a.axis);
  }
  const Tensor step = samplingStep(c, a, all);
  Tensor position = cast(index, DType::Float32) * step;
  if (alignCorners) position = cast(position, DType::Float64) + 0.5;
  return gather(x, cast(position, DType::Int64), a.axis);
}

Tensor sampleLinear(const Call& c, Tensor x, const ResizedAxis& a,
                    const std::vector<ResizedAxis>& all) {
  const Tensor index = cast(iota(c.builder(), a.to), DType::Float32);
  const Tensor step = samplingStep(c, a, all);
  const bool halfPixel = c.integer("align_mode") == 0 && !c.flag("align_corners");
  const Tensor position = halfPixel ? atLeast((index + 0.5) * step - 0.5, 0) : index * step;
  const Tensor below = cast(position, DType::Int64);
  const Tensor fraction = position - cast(below, DType::Float32);
  const Tensor weight = alongAxis(cast(fraction, x.dtype()), a.axis, x.rank());
  const Tensor low = gather(x, below, a.axis);
  const Tensor lowPart = low * (1 - weight);
  return gather(x, below + 1, a.axis) * weight + lowPart;
}

Tensor resize(const Call& c, Tensor x) {
  const bool nearest = c.oneOf("interp_method", {"nearest", "bilinear"}) == "nearest";
  if (!nearest || x.rank() != 5) expectRank(x, 4, "the input");
  if (!nearest && !isFloat(x.dtype())) {
    unsupported(fmt::format("linear sampling of {}", nameOf(x.dtype())));
  }
  requireNonEmptyImage(c, x);
  const std::vector<ResizedAxis> axes = resizedAxes(c, x);
  for (auto a = axes.rbegin(); a != axes.rend(); ++a) {
    if (exactFactor(*a) == 1) continue;
    x = nearest ? sampleNearest(c, x, *a, axes) : sampleLinear(c, x, *a, axes);
  }
  return x;
}

}  // namespace

void declareInterpolation(Declarer& ops) {
  for (const std::string method : {"nearest", "bilinear"}) {
    ops.define(method + "_interp",
               "Tensor x, Tensor? out_size, Tensor[]? size_tensor, Tensor? scale_tensor, "
               "str data_format='NCHW', int out_d=0, int out_h=0, int out_w=0, float[] scale=[], "
               "str interp_method='" +
                   method + "', bool align_corners=true, int align_mode=1 -> Tensor(out)")
        .legacy(method + "_interp_v2",
                "OutSize=out_size, SizeTensor=size_tensor, Scale=scale_tensor, "
                "data_layout=data_format")
        .expands([](const Call& c) {
          return inChannelsFirst(c, c.x(), [&](Tensor x) { return resize(c, x); });
        });
  }
}

}  // namespace pirc::paddle
