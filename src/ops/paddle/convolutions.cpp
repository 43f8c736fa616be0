#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

constexpr size_t kSpatialAxes = 2;

// All of a convolution but the size of its output.
struct Stencil {
  prim::ConvGeometry geometry;
  std::vector<Padding> padding;
  Dims spans;  // of the dilated filter
  bool same;

  Stencil(const Call& c, Tensor x, Tensor filter) : same(c.text("padding_algorithm") == "SAME") {
    expectRank(x, kSpatialAxes + 2, "the input");
    expectRank(filter, kSpatialAxes + 2, "the filter");
    requireNonEmptyImage(c, x);
    const Dims taps(filter.shape().begin() + 2, filter.shape().end());
    geometry.groups = c.integer("groups");
    geometry.strides = positiveInts(c, "strides", kSpatialAxes);
    geometry.dilations = same ? Ints(kSpatialAxes, 1) : positiveInts(c, "dilations", kSpatialAxes);
    padding = resolvePadding(c, x, taps, geometry.strides);
    for (size_t i = 0; i < kSpatialAxes; ++i) {
      geometry.pads.push_back(padding[i].before);
      spans.push_back((taps[i] - 1) * geometry.dilations[i] + 1);
    }
  }

  DimExpr totalPadding(size_t i) const { return padding[i].before + padding[i].after; }
};

Tensor convolve(const Call& c, Tensor x) {
  const Tensor filter = c.tensor("filter");
  Stencil s(c, x, filter);
  for (size_t i = 0; i < kSpatialAxes; ++i) {
    const int64_t stride = s.geometry.strides[i];
    s.geometry.sizes.push_back(s.same
                                   ? ceilDiv(x.shape()[i + 2], stride)
                                   : windowCount(c, x, i, s.spans[i], stride, s.totalPadding(i)));
  }
  return prim::conv(x, filter, s.geometry);
}

Tensor convolveTransposed(const Call& c, Tensor x) {
  const Tensor filter = c.tensor("filter");
  Stencil s(c, x, filter);
  const Dims wanted = c.dims("output_size");
  const Dims extra = c.dims("output_padding");
  for (const Dims* list : {&wanted, &extra}) {
    if (!list->empty() && list->size() != kSpatialAxes) {
      fail("output_size and output_padding take {} numbers, not {}", kSpatialAxes, str(*list));
    }
  }
  for (size_t i = 0; i < kSpatialAxes; ++i) {
    const int64_t stride = s.geometry.strides[i];
    const DimExpr least = (x.shape()[i + 2] - 1) * stride + s.spans[i] - s.totalPadding(i);
    const DimExpr size = !wanted.empty() ? wanted[i] : least + (extra.empty() ? 0 : extra[i]);
    const int64_t choices = wanted.empty() ? std::max(stride, s.geometry.dilations[i]) : stride;
    for (const Condition& condition :
         {atLeast(size, 1), atLeast(size, least), atMost(size, least + choices - 1)}) {
      c.rules().require(condition, [&] {
        return fmt::format("the input {} cannot give an output size of {}", str(x.shape()),
                           size.str());
      });
    }
    s.geometry.sizes.push_back(size);
  }
  return prim::convTranspose(x, filter, s.geometry);
}

}  // namespace

void declareConvolutions(Declarer& ops) {
  const std::string common =
      "int[] strides=[1, 1], int[] paddings=[0, 0], str padding_algorithm='EXPLICIT', "
      "int[] dilations=[1, 1], int groups=1, str data_format='NCHW' -> Tensor(out)";
  for (const std::string name : {"conv2d", "depthwise_conv2d"}) {
    ops.define(name, "Tensor x, Tensor filter, " + common)
        .legacy(name, "Input=x, Output=out")
        .expands([](const Call& c) {
          return inChannelsFirst(c, c.x(), [&](Tensor x) { return convolve(c, x); });
        });

    ops.define(
           name + "_transpose",
           "Tensor x, Tensor filter, IntArray output_size=[], int[] output_padding=[], " + common)
        .legacy(name + "_transpose", "Input=x, Output=out")
        .expands([](const Call& c) {
          return inChannelsFirst(c, c.x(), [&](Tensor x) { return convolveTransposed(c, x); });
        });
  }
}

}  // namespace pirc::paddle
