#include <limits>

#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

std::vector<Window> poolingWindows(const Call& c, Tensor x) {
  const size_t axes = x.rank() - 2;
  if (c.flag("global_pooling")) {
    return mapTo(sequence(2, x.rank()),
                 [&](int64_t axis) { return Window{.count = 1, .size = x.dim(axis), .step = 1}; });
  }
  const Dims kernel = c.sizes("kernel_size");
  const auto complaint = [&] {
    return fmt::format("kernel_size must be {} positive sizes, but is {}", axes, str(kernel));
  };
  if (kernel.size() != axes) fail("{}", complaint());
  for (const DimExpr size : kernel) c.rules().require(pirc::atLeast(size, 1), complaint);

  std::vector<Window> windows;
  if (c.flag("adaptive")) {
    for (size_t i = 0; i < axes; ++i) {
      const DimExpr size = x.shape()[i + 2];
      windows.push_back({.count = kernel[i], .size = size, .step = size, .divisor = kernel[i]});
    }
    return windows;
  }
  const Ints strides = positiveInts(c, "strides", axes);
  const std::vector<Padding> padding = resolvePadding(c, x, kernel, strides);
  for (size_t i = 0; i < axes; ++i) {
    const DimExpr room =
        padding[i].before + padding[i].after + (c.flag("ceil_mode") ? strides[i] - 1 : 0);
    windows.push_back({.count = windowCount(c, x, i, kernel[i], strides[i], room),
                       .size = kernel[i],
                       .step = strides[i],
                       .pad = padding[i].before});
  }
  return windows;
}

// Where each window begins and ends. Where padding counts, Paddle takes that after the input to be
// as wide as that before it.
std::pair<Tensor, Tensor> boundsOf(Builder& builder, const Window& window, DimExpr inputSize,
                                   bool countPadding) {
  const auto number = [&](DimExpr value) { return sizeAs(builder, DType::Int64, value); };
  const DimExpr margin = countPadding ? window.pad : 0;
  const Tensor index = iota(builder, window.count);
  const Tensor position = index * number(window.step);
  const auto bound = [&](DimExpr shift) {
    const Tensor shifted = position + number(shift - window.pad);
    return floorDivide(shifted, number(window.divisor));
  };
  const Tensor begin = bound(0);
  const Tensor first = atLeast(begin, number(-margin));
  const Tensor end = bound(window.size + window.divisor - 1);
  return {first, atMost(end, number(inputSize + margin))};
}

// Paddle's maximum starts from the lowest finite number, not from minus infinity.
double lowestOf(Tensor x) {
  return x.dtype() == DType::Float64 ? std::numeric_limits<double>::lowest()
                                     : std::numeric_limits<float>::lowest();
}

bool coversAll(const Call& c, Tensor x) {
  return c.flag("global_pooling") ||
         (c.flag("adaptive") && c.sizes("kernel_size") == Dims(x.rank() - 2, 1));
}

Tensor combineWindows(const Call& c, Tensor x, ScalarOp combiner) {
  return coversAll(c, x) ? reduce(x, combiner, sequence(2, x.rank()))
                         : windowReduce(x, combiner, poolingWindows(c, x));
}

Tensor maxPool(const Call& c, Tensor x) {
  return atLeast(combineWindows(c, x, ScalarOp::Max), lowestOf(x));
}

Tensor averagePool(const Call& c, Tensor x) {
  if (coversAll(c, x)) return mean(x, sequence(2, x.rank()));
  const std::vector<Window> windows = poolingWindows(c, x);
  const bool countPadding = !c.flag("exclusive") && !c.flag("adaptive");
  Tensor count = scalar(c.builder(), DType::Int64, 1);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const auto [first, end] = boundsOf(c.builder(), windows[axis - 2], x.dim(axis), countPadding);
    count = count * alongAxis(end - first, axis, x.rank());
  }
  const Tensor divisor = cast(count, x.dtype());
  return windowReduce(x, ScalarOp::Add, windows) / divisor;
}

Tensor pool(const Call& c, Tensor x) {
  if (c.oneOf("pooling_type", {"avg", "max"}) == "avg") {
    return roundedOnce(x, std::bind_front(averagePool, c));
  }
  // Paddle's own kernel ignores the attribute here, and its API writes another op.
  if (c.flag("adaptive")) unsupported("adaptive max pooling through pool2d or pool3d");
  return maxPool(c, x);
}

Tensor powerPool(const Call& c, Tensor x) {
  if (c.flag("adaptive")) unsupported("adaptive power pooling");
  const double order = c.real("norm_type");
  return power(combineWindows(c, power(x, order), ScalarOp::Add), 1 / order);
}

// Where in its plane each window's maximum first occurs, or -1 if it has none.
Tensor placesOfMaxima(const Call& c, Tensor x, Tensor maxima) {
  Builder& builder = c.builder();
  const std::vector<Window> windows = poolingWindows(c, x);
  const int64_t axes = std::ssize(windows);
  // The axes are batch, channels, windows... and taps...; a short window repeats its last tap.
  const int64_t rank = x.rank() + axes;
  Tensor place = scalar(builder, DType::Int64, 0);
  for (int64_t i = 0; i < axes; ++i) {
    const Window& window = windows[i];
    const DimExpr taps =
        window.divisor == 1 ? window.size : ceilDiv(window.size, window.divisor) + 1;
    const auto [first, end] = boundsOf(builder, window, x.dim(i + 2), false);
    const Tensor last = alongAxis(end - 1, i + 2, rank);
    const Tensor start = alongAxis(first, i + 2, rank);
    const Tensor position = atMost(start + iotaAlong(builder, taps, x.rank() + i, rank), last);
    place = place * sizeAs(builder, DType::Int64, x.dim(i + 2)) + position;
  }
  Dims planes(rank, 1);
  planes[0] = x.dim(0);
  planes[1] = x.dim(1);
  planes[2] = product(std::span(x.shape()).subspan(2));
  Dims spread = maxima.shape();
  spread.resize(rank, 1);
  const Ints inPlane = sequence(2, rank);
  Tensors indices(inPlane.size(), filled(builder, DType::Int64, Dims(rank, 1), 0));
  indices[0] = place;
  const Tensor values = gather(reshape(x, planes), indices, inPlane);
  const Tensor isMaximum = isEqual(values, reshape(maxima, spread));
  const Tensor firstPlace =
      reduce(select(isMaximum, place, kMaxDimension), ScalarOp::Min, sequence(x.rank(), rank));
  const Tensor found = cast(reshape(firstPlace, maxima.shape()), DType::Int32);
  return select(isLess(lowestOf(x), maxima), found, -1);
}

// Puts each value back where `max_pool*_with_index` found it.
Tensor unpool(const Call& c) {
  const Tensor x = c.x();
  c.oneOf("unpooling_type", {"max"});
  if (isChannelLast(c)) unsupported("unpooling with the channels last");
  Dims shape = c.sizes("output_size");
  if (std::ssize(shape) != x.rank() - 2) fail("output_size cannot be {}", str(shape));
  const DimExpr plane = product(shape);
  const Dims rows = {x.dim(0), x.dim(1), product(std::span(x.shape()).subspan(2))};
  const Tensor places = checkedIndices(reshape(c.tensor("indices"), rows), plane, Negatives::Fail);
  const Tensor blank = filled(c.builder(), x.dtype(), {x.dim(0), x.dim(1), plane}, 0);
  shape.insert(shape.begin(), {x.dim(0), x.dim(1)});
  return reshape(scatter(blank, reshape(x, rows), {places}, {2}, ScalarOp::Copy), shape);
}

void expectImage(const Call& c, Tensor x, int64_t axes) {
  expectRank(x, axes + 2, "the input");
  requireNonEmptyImage(c, x);
  if (!isFloat(x.dtype())) fail("pooling takes floats, but the input is {}", x.type().str());
}

Results poolWith(Tensor (*compute)(const Call&, Tensor), int64_t axes, const Call& c) {
  return inChannelsFirst(c, c.x(), [&](Tensor x) {
    expectImage(c, x, axes);
    return compute(c, x);
  });
}

std::string windowArguments(int64_t axes) {
  return fmt::format(
      "Tensor x, IntArray kernel_size, int[] strides={}, int[] paddings={}, bool ceil_mode=false, "
      "bool global_pooling=false, bool adaptive=false, str padding_algorithm='EXPLICIT'",
      listText(Ints(axes, 1)), listText(Ints(axes, 0)));
}

}  // namespace

void declarePooling(Declarer& ops) {
  const std::string plain =
      ", bool exclusive=true, str data_format='NCHW', str pooling_type -> Tensor(out)";
  for (const int64_t axes : {2, 3}) {
    std::string name = fmt::format("pool{}d", axes);
    ops.define(name, windowArguments(axes) + plain)
        .legacy(name, "ksize=kernel_size")
        .expands(std::bind_front(poolWith, pool, axes));

    name = fmt::format("max_pool{}d_with_index", axes);
    ops.define(name, windowArguments(axes) + " -> Tensor(out), Tensor(mask)")
        .legacy(name, "ksize=kernel_size")
        .expands([axes](const Call& c) -> Results {
          expectImage(c, c.x(), axes);
          const Tensor maxima = maxPool(c, c.x());
          return {maxima, placesOfMaxima(c, c.x(), maxima)};
        });

    // The windows only serve to work out a default for output_size, which every file states.
    name = axes == 2 ? "unpool" : "unpool3d";
    ops.define(name,
               "Tensor x, Tensor indices, IntArray output_size, int[]? ksize, int[]? strides, "
               "int[]? paddings, int[]? padding, str unpooling_type='max', "
               "str data_format='NCHW' -> Tensor(out)")
        .legacy(name)
        .expands([axes](const Call& c) {
          expectImage(c, c.x(), axes);
          return unpool(c);
        });
  }

  ops.define("lp_pool2d", windowArguments(2) + ", float norm_type" + plain)
      .inFloat32()
      .expands(std::bind_front(poolWith, powerPool, 2));
}

}  // namespace pirc::paddle
