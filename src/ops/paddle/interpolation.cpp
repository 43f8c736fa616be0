#include <bit>

#include "ops/inference.h"
#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

struct ResizedAxis {
  int64_t axis;
  DimExpr from, to;
  std::optional<Tensor> scale;  // of rank 0, if it, and not the two sizes, sets the sampling step
};

std::optional<Scale> knownScale(Tensor scale) {
  const std::optional<std::vector<double>>& known = scale.type().reals;
  return known ? std::optional(Scale(known->front(), nameOf(scale.dtype()))) : std::nullopt;
}

// One for each of `count` axes, or none.
Tensors scalesOf(const Call& c, size_t count) {
  if (c.has("size_tensor")) return {};
  const DType dtype = c.flag("scales_in_float64") ? DType::Float64 : DType::Float32;
  Tensors scales;
  if (c.has("scale_tensor") && !knownContents(c.tensor("scale_tensor").type())) {
    const Tensor given = cast(c.tensor("scale_tensor"), dtype);
    requireAll(isLess(0, given), "a scale is not positive");
    const int64_t length = given.type().count() == 1 ? 1 : static_cast<int64_t>(count);
    scales = mapTo(sequence(0, length), [&](int64_t i) {
      return reshape(slice(reshape(given, {length}), 0, i, 1), {});
    });
  } else {
    const std::vector<double> known = c.reals(c.has("scale_tensor") ? "scale_tensor" : "scale");
    if (known.empty() || (c.flag("first_generation") && known.size() == 1 && known[0] <= 0)) {
      return {};
    }
    if ((known.size() != 1 && known.size() != count) || !(std::ranges::min(known) > 0)) {
      fail("the scale must be {} positive numbers", count);
    }
    scales = mapTo(known, std::bind_front(scalar, std::ref(c.builder()), dtype));
  }
  scales.resize(count, Tensor(scales[0]));
  return scales;
}

DimExpr scaledSize(Tensor x, int64_t axis, Tensor scale) {
  Builder& builder = x.builder();
  if (const std::optional<Scale> known = knownScale(scale)) {
    return builder.rules().context().scaled(x.dim(axis), *known);
  }
  const Tensor size = sizeAs(builder, scale.dtype(), x.dim(axis)) * scale;
  return sizeFrom(cast(size, DType::Int64), fmt::format("the new size of axis {}", axis));
}

std::vector<ResizedAxis> resizedAxes(const Call& c, Tensor x) {
  const size_t count = x.rank() - 2;
  const Tensors scales = scalesOf(c, count);
  Dims sizes;
  if (c.has("size_tensor") || c.has("out_size")) {
    sizes = c.sizes(c.has("size_tensor") ? "size_tensor" : "out_size");
  } else if (!scales.empty()) {
    for (const int64_t axis : sequence(2, x.rank())) {
      sizes.push_back(scaledSize(x, axis, scales[axis - 2]));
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
    if (!scales.empty() && !c.flag("first_generation")) axes.back().scale = scales[i];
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
  Tensor step = a.scale ? cast(1 / *a.scale, DType::Float32) : real(a.from) / size;
  if (a.scale) {
    // A scale that changes no size is a copy.
    DimExpr change = 0;
    for (const ResizedAxis& any : all) change = change + max(any.to - any.from, any.from - any.to);
    if (change.range().min < 1) step = select(isEqual(real(change), 0), 1, step);
  }
  return c.flag("centres_lone_sample") ? step : select(isLess(1, size), step, 0);
}

// A power of two makes the float32 arithmetic exact, and so the index a formula.
std::optional<int64_t> exactFactor(const ResizedAxis& a) {
  const std::optional<DimExpr> ratio = exactDiv(a.to, a.from);
  const int64_t factor = ratio ? ratio->constant().value_or(0) : 0;
  if (factor < 1 || !std::has_single_bit(static_cast<uint64_t>(factor))) return std::nullopt;
  if (a.scale && a.scale->type().reals != std::vector{static_cast<double>(factor)}) {
    return std::nullopt;
  }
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

// Keys' cubic convolution, over the four nearest pixels.
Tensor sampleCubic(const Call& c, Tensor x, const ResizedAxis& a,
                   const std::vector<ResizedAxis>& all) {
  constexpr double kSharpness = -0.75;
  const DType real = widened(x).dtype();
  const Tensor index = cast(iota(c.builder(), a.to), real);
  const Tensor step = cast(samplingStep(c, a, all), real);
  const Tensor position = c.flag("align_corners") ? index * step : (index + 0.5) * step - 0.5;
  const Tensor below = floor(position);
  const Tensor fraction = position - below;
  std::optional<Tensor> sum;
  for (const int offset : {-1, 0, 1, 2}) {
    const Tensor d = abs(fraction - offset);
    const Tensor weight = offset == 0 || offset == 1
                              ? (d * (kSharpness + 2) - (kSharpness + 3)) * d * d + 1
                              : (((d - 5) * d + 8) * d - 4) * kSharpness;
    const Tensor pixels = gather(x, cast(below, DType::Int64) + offset, a.axis);
    const Tensor part = widened(pixels) * alongAxis(weight, a.axis, x.rank());
    sum = sum ? part + *sum : part;
  }
  return cast(*sum, x.dtype());
}

struct Method {
  std::string_view name;
  int64_t lowestRank, highestRank;
  decltype(&sampleNearest) sample;
};
constexpr Method kMethods[] = {
    {"nearest", 4, 5, sampleNearest}, {"linear", 3, 3, sampleLinear},
    {"bilinear", 4, 4, sampleLinear}, {"trilinear", 5, 5, sampleLinear},
    {"bicubic", 4, 4, sampleCubic},
};

// The attribute chooses the method, whatever the op is called.
Tensor resize(const Call& c, Tensor x) {
  const std::string name = c.text("interp_method");
  const Method* method = std::ranges::find(kMethods, name, &Method::name);
  if (method == std::end(kMethods)) fail("{} is no method of interpolation", inQuotes(name));
  if (x.rank() != method->highestRank) expectRank(x, method->lowestRank, "the input");
  if (name != "nearest" && !isFloat(x.dtype())) {
    unsupported(fmt::format("{} sampling of {}", name, nameOf(x.dtype())));
  }
  requireNonEmptyImage(c, x);
  const std::vector<ResizedAxis> axes = resizedAxes(c, x);
  for (auto a = axes.rbegin(); a != axes.rend(); ++a) {
    if (exactFactor(*a) != 1) x = method->sample(c, x, *a, axes);
  }
  return x;
}

}  // namespace

void declareInterpolation(Declarer& ops) {
  constexpr std::string_view kRenames =
      "OutSize=out_size, SizeTensor=size_tensor, Scale=scale_tensor, data_layout=data_format";
  // 90 times 0.7 is 63 in Paddle 2's float32, and just short of that in Paddle 3's float64.
  const Attributes inPaddle2 = {{"centres_lone_sample", false}, {"scales_in_float64", false}};
  Attributes inFirstGeneration = inPaddle2;
  inFirstGeneration.emplace("first_generation", true);
  for (const Method& method : kMethods) {
    const std::string name = fmt::format("{}_interp", method.name);
    // A new size of 1 is sampled at the start of the axis, except by these two in Paddle 3.
    const bool centres = method.name == "linear" || method.name == "trilinear";
    // In the first generation, the scale is one number, and sets the size but not the step.
    ops.define(name,
               fmt::format("Tensor x, Tensor? out_size, Tensor[]? size_tensor, "
                           "Tensor? scale_tensor, str data_format='NCHW', int out_d=0, "
                           "int out_h=0, int out_w=0, float[] scale=[], str interp_method='{}', "
                           "bool align_corners=true, int align_mode=1, "
                           "bool first_generation=false, bool centres_lone_sample={}, "
                           "bool scales_in_float64=true -> Tensor(out)",
                           method.name, centres))
        .legacy(name + "_v2", kRenames, inPaddle2)
        .legacy(name, kRenames, inFirstGeneration)
        .expands([](const Call& c) {
          return inChannelsFirst(c, c.x(), [&](Tensor x) { return resize(c, x); });
        });
  }
}

}  // namespace pirc::paddle
