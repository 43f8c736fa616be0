#include <limits>

#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

constexpr size_t kSpatialAxes = 2;

std::vector<Window> poolingWindows(const Call& c, Tensor x) {
  const Dims kernel = c.dims("kernel_size");
  const auto complaint = [&] {
    return fmt::format("kernel_size must be {} positive sizes, but is {}", kSpatialAxes,
                       str(kernel));
  };
  if (kernel.size() != kSpatialAxes) fail("{}", complaint());
  for (const DimExpr size : kernel) c.rules().require(pirc::atLeast(size, 1), complaint);

  std::vector<Window> windows;
  if (c.flag("adaptive")) {
    for (size_t i = 0; i < kSpatialAxes; ++i) {
      const DimExpr size = x.shape()[i + 2];
      windows.push_back({.count = kernel[i], .size = size, .step = size, .divisor = kernel[i]});
    }
    return windows;
  }
  const Ints strides = positiveInts(c, "strides", kSpatialAxes);
  const std::vector<Padding> padding = resolvePadding(c, x, kernel, strides);
  for (size_t i = 0; i < kSpatialAxes; ++i) {
    const DimExpr room =
        padding[i].before + padding[i].after + (c.flag("ceil_mode") ? strides[i] - 1 : 0);
    windows.push_back({.count = windowCount(c, x, i, kernel[i], strides[i], room),
                       .size = kernel[i],
                       .step = strides[i],
                       .pad = padding[i].before});
  }
  return windows;
}

// How many elements each window averages. Where padding counts, Paddle takes that after the input
// to be as wide as that before it.
Tensor windowLengths(Builder& builder, const Window& window, DimExpr inputSize, bool countPadding) {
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
  return atMost(end, number(inputSize + margin)) - first;
}

Tensor pool(const Call& c, Tensor x) {
  expectRank(x, kSpatialAxes + 2, "the input");
  requireNonEmptyImage(c, x);
  if (!isFloat(x.dtype())) fail("pooling takes floats, but the input is {}", x.type().str());
  const bool average = c.oneOf("pooling_type", {"avg", "max"}) == "avg";
  // Paddle's own kernel ignores the attribute here, and its API writes another op.
  if (!average && c.flag("adaptive")) unsupported("adaptive max pooling through pool2d");
  // Paddle's maximum starts from the lowest finite number, not from minus infinity.
  const double lowest = x.dtype() == DType::Float32 ? std::numeric_limits<float>::lowest()
                                                    : std::numeric_limits<double>::lowest();

  if (c.flag("global_pooling") ||
      (c.flag("adaptive") && c.dims("kernel_size") == Dims(kSpatialAxes, 1))) {
    const Ints axes = sequence(2, x.rank());
    return average ? mean(x, axes) : atLeast(reduce(x, ScalarOp::Max, axes), lowest);
  }
  const std::vector<Window> windows = poolingWindows(c, x);
  if (!average) return atLeast(windowReduce(x, ScalarOp::Max, windows), lowest);

  const bool countPadding = !c.flag("exclusive") && !c.flag("adaptive");
  Tensor count = scalar(c.builder(), DType::Int64, 1);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Tensor lengths = windowLengths(c.builder(), windows[axis - 2], x.dim(axis), countPadding);
    count = count * alongAxis(lengths, axis, x.rank());
  }
  const Tensor divisor = cast(count, x.dtype());
  return windowReduce(x, ScalarOp::Add, windows) / divisor;
}

}  // namespace

void declarePooling(Declarer& ops) {
  ops.define("pool2d",
             "Tensor x, IntArray kernel_size, int[] strides=[1, 1], int[] paddings=[0, 0], "
             "bool ceil_mode=false, bool exclusive=true, str data_format='NCHW', str pooling_type, "
             "bool global_pooling=false, bool adaptive=false, str padding_algorithm='EXPLICIT' "
             "-> Tensor(out)")
      .legacy("pool2d", "ksize=kernel_size")
      .expands([](const Call& c) {
        return inChannelsFirst(c, c.x(), [&](Tensor x) { return pool(c, x); });
      });
}

}  // namespace pirc::paddle
