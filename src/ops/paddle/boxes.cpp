// Laying out boxes, and decoding them from a network's outputs.
#include "ops/paddle/boxes.h"

#include <cmath>

#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;
using Reals = std::vector<double>;

Tensor rowsOf(int64_t width, const Reals& values, Tensor like) {
  if (values.size() % width != 0) fail("{} numbers make no rows of {}", values.size(), width);
  return constant(like.builder(),
                  Literal::ofReals(like.dtype(), {std::ssize(values) / width, width}, values));
}

Tensor variancesOf(const Call& c, std::string_view name, Tensor like) {
  if (c.reals(name).size() != 4) fail("{} must be 4 numbers", name);
  return rowsOf(4, c.reals(name), like);
}

// [2]: the width and height of an image.
Tensor extentOf(Tensor image, DType dtype) {
  expectRank(image, 4, "an image");
  return cast(dims(image.builder(), DType::Int64, {2}, {image.dim(3), image.dim(2)}), dtype);
}

// [height, width, 1, 2]: the column and row of each cell of a feature map.
Tensor cellsOf(Tensor features) {
  expectRank(features, 4, "the input");
  Builder& builder = features.builder();
  const Tensor row = iotaAlong(builder, features.dim(2), 0, 4);
  const Tensor column = iotaAlong(builder, features.dim(3), 1, 4);
  return cast(select(isEqual(iota(builder, 2), 0), column, row), features.dtype());
}

// Without repeats, and without 1.
Reals otherAspectRatios(const Call& c) {
  Reals ratios = {1};
  for (const double ratio : c.reals("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double seen) { return std::abs(ratio - seen) < 1e-6; })) {
      continue;
    }
    ratios.push_back(ratio);
    if (c.flag("flip")) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

// The width and height of each box of one cell.
Reals priorSizes(const Call& c) {
  const Reals smallest = c.reals("min_sizes");
  const Reals largest = c.reals("max_sizes");
  if (!largest.empty() && largest.size() != smallest.size()) {
    fail("min_sizes and max_sizes differ in length");
  }
  Reals sizes;
  const auto add = [&](double side, double ratio) {
    sizes.insert(sizes.end(), {side * std::sqrt(ratio), side / std::sqrt(ratio)});
  };
  for (size_t i = 0; i < smallest.size(); ++i) {
    const auto addLargeIf = [&](bool turn) {
      if (turn && !largest.empty()) add(std::sqrt(smallest[i] * largest[i]), 1);
    };
    add(smallest[i], 1);
    addLargeIf(c.flag("min_max_aspect_ratios_order"));
    for (const double ratio : otherAspectRatios(c)) add(smallest[i], ratio);
    addLargeIf(!c.flag("min_max_aspect_ratios_order"));
  }
  return sizes;
}

// Both results are [height, width, boxes, 4].
Results priorBox(const Call& c) {
  const Tensor cells = cellsOf(c.x()) + c.real("offset");
  const Tensor pixels = extentOf(c.tensor("image"), cells.dtype());
  const Reals steps = {c.real("step_w"), c.real("step_h")};
  const Tensor step =
      contains(steps, 0) ? pixels / extentOf(c.x(), cells.dtype()) : rowsOf(2, steps, cells);
  const Tensor sizes = rowsOf(2, priorSizes(c), cells);
  const Boxes placed = Boxes::around(cells * step, sizes, 0);
  const Tensor boxes = Boxes{placed.low / pixels, placed.high / pixels, 0}.joined();
  return {c.flag("clip") ? clamp(boxes, 0, 1) : boxes,
          broadcastTo(variancesOf(c, "variances", boxes), boxes.shape())};
}

Results anchorGenerator(const Call& c) {
  const Reals stride = c.reals("stride");
  if (stride.size() != 2) fail("stride must be 2 numbers");
  Reals spans;
  for (const double ratio : c.reals("aspect_ratios")) {
    const double width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    const double height = std::round(static_cast<float>(width * ratio));
    for (const double size : c.reals("anchor_sizes")) {
      spans.insert(spans.end(), {size / stride[0] * width - 1, size / stride[1] * height - 1});
    }
  }
  const Tensor step = rowsOf(2, stride, c.x());
  const Tensor corners = cellsOf(c.x()) * step;
  const Tensor centres = corners + (step - 1) * c.real("offset");
  const Tensor boxes = Boxes::around(centres, rowsOf(2, spans, centres), 0).joined();
  return {boxes, broadcastTo(variancesOf(c, "variances", boxes), boxes.shape())};
}

Tensor boxCoder(const Call& c) {
  const bool encodes =
      c.oneOf("code_type", {"encode_center_size", "decode_center_size"}) == "encode_center_size";
  const double pixel = c.flag("box_normalized") ? 0 : 1;
  const Tensor targets = c.tensor("target_box");
  expectRank(targets, encodes ? 2 : 3, "target_box");
  expectRank(c.tensor("prior_box"), 2, "prior_box");
  Dims shape = {1, 1, 4};
  const int64_t axis = encodes || c.integer("axis") == 0 ? 1 : 0;
  shape[axis] = encodes ? c.tensor("prior_box").dim(0) : targets.dim(axis);
  const Boxes priors = Boxes::of(reshape(c.tensor("prior_box"), shape), pixel);
  Operand variance = 1;
  if (c.has("prior_box_var")) {
    variance = reshape(c.tensor("prior_box_var"), shape);
  } else if (!c.reals("variance").empty()) {
    variance = variancesOf(c, "variance", targets);
  }
  if (!encodes) return priors.movedBy(targets * variance).joined();

  const Boxes wanted = Boxes::of(reshape(targets, {targets.dim(0), 1, 4}), pixel);
  const Tensor unit = priors.size();
  // Paddle leaves the last pixel out of this centre alone.
  const Tensor centre = (wanted.low + wanted.high) / 2;
  return concat({(centre - priors.centre()) / unit, log(abs(wanted.size() / unit))}, 2) / variance;
}

// For each anchor, the input has the channels x, y, width, height, objectness and the classes.
// With `iou_aware`, one more channel for each anchor comes before all those.
Results yoloBox(const Call& c) {
  const Tensor x = c.x();
  const Tensor cells = moveAxis(cellsOf(x), 2, 0);
  const Tensor anchors = rowsOf(2, c.reals("anchors"), x);
  const DimExpr count = anchors.dim(0);
  const DimExpr classes = c.dim("class_num");
  const DimExpr leading = c.flag("iou_aware") ? count : 0;
  c.rules().unify({x.dim(1)}, {leading + count * (classes + 5)},
                  "the channels and those that the anchors and classes take");
  const auto byAnchor = [&](DimExpr first, DimExpr each) {
    const Dims shape = {x.dim(0), count, each, x.dim(2), x.dim(3)};
    return moveAxis(reshape(slice(x, 1, first, count * each), shape), 2, -1);
  };
  const Tensor entries = byAnchor(leading, classes + 5);
  Tensor confidence = sigmoid(slice(entries, -1, 4, 1));
  if (c.flag("iou_aware")) {
    const Tensor overlap = power(sigmoid(byAnchor(0, 1)), c.real("iou_aware_factor"));
    confidence = power(confidence, 1 - c.real("iou_aware_factor")) * overlap;
  }

  const Tensor given = cast(reshape(c.tensor("img_size"), {x.dim(0), 1, 1, 1, 2}), x.dtype());
  const Tensor image = slice(given, -1, 1, 2, -1);
  const Tensor cellSize = image / extentOf(x, x.dtype());
  const double reach = c.real("scale_x_y");
  const Tensor centre =
      (sigmoid(slice(entries, -1, 0, 2)) * reach + cells - (reach - 1) / 2) * cellSize;
  const Tensor anchorCells = reshape(anchors, {count, 1, 1, 2}) / c.real("downsample_ratio");
  Boxes boxes = Boxes::around(centre, exp(slice(entries, -1, 2, 2)) * anchorCells * cellSize, 0);
  if (c.flag("clip_bbox")) boxes = {atLeast(boxes.low, 0), atMost(boxes.high, image - 1), 0};

  const Tensor doubtful = isLess(confidence, c.real("conf_thresh"));
  const auto listed = [&](Tensor values) {
    return reshape(select(doubtful, 0, values),
                   {x.dim(0), count * x.dim(2) * x.dim(3), values.dim(-1)});
  };
  return {listed(boxes.joined()), listed(sigmoid(slice(entries, -1, 5, classes)) * confidence)};
}

}  // namespace

Boxes Boxes::of(Tensor boxes, double pixel) {
  boxes.builder().rules().unify({boxes.dim(-1)}, {4}, "the size of a box and that of a rectangle");
  return {slice(boxes, -1, 0, 2), slice(boxes, -1, 2, 2), pixel};
}

Boxes Boxes::around(Tensor centre, Tensor size, double pixel) {
  const Tensor half = size / 2;
  return {centre - half, centre + half - pixel, pixel};
}

Tensor Boxes::size() const { return high - low + pixel; }

Tensor Boxes::centre() const { return low + size() / 2; }

Tensor Boxes::area() const {
  const auto side = [&](int64_t i) {
    const Boxes edges = {slice(low, -1, i, 1), slice(high, -1, i, 1), pixel};
    const Tensor length = edges.size();
    return select(isLess(edges.high, edges.low), 0, length);
  };
  const Tensor width = side(0);
  return width * side(1);
}

Tensor Boxes::joined() const { return concat({low, high}, low.rank() - 1); }

Boxes Boxes::movedBy(Tensor deltas, std::optional<double> mostGrowth) const {
  const Boxes parts = of(deltas, 0);
  const Tensor unit = size();
  const Tensor move = parts.low * unit;
  const Tensor grown = exp(mostGrowth ? atMost(parts.high, *mostGrowth) : parts.high) * unit;
  return around(move + centre(), grown, pixel);
}

Tensor imageOfEachBox(const Call& call, std::string_view counts, DimExpr rows) {
  if (!call.has(counts)) unsupported(fmt::format("a LoD list of boxes, without {},", counts));
  expectRank(call.tensor(counts), 1, counts);
  const Tensor ends = scan(cast(call.tensor(counts), DType::Int64), ScalarOp::Add, 0);
  const Tensor passed = apply(ScalarOp::LessEqual, {ends, iotaAlong(call.builder(), rows, 0, 2)});
  return reshape(reduce(cast(passed, DType::Int64), ScalarOp::Add, {1}), {rows});
}

void declareBoxes(Declarer& ops) {
  ops.define("prior_box",
             "Tensor x, Tensor image, float[] min_sizes, float[] max_sizes=[], "
             "float[] aspect_ratios=[], float[] variances=[], bool flip=true, bool clip=true, "
             "float step_w=0, float step_h=0, float offset=0.5, "
             "bool min_max_aspect_ratios_order=false -> Tensor(out), Tensor(var)")
      .legacy("prior_box", "Input=x, Boxes=out, Variances=var")
      .expands(priorBox);

  ops.define("anchor_generator",
             "Tensor x, float[] anchor_sizes, float[] aspect_ratios, float[] variances, "
             "float[] stride=[16, 16], float offset=0.5 -> Tensor(anchors), Tensor(var)")
      .legacy("anchor_generator", "Input=x, Variances=var")
      .expands(anchorGenerator);

  ops.define("box_coder",
             "Tensor prior_box, Tensor? prior_box_var, Tensor target_box, "
             "str code_type='encode_center_size', bool box_normalized=true, int axis=0, "
             "float[] variance=[] -> Tensor(out)")
      .legacy("box_coder",
              "PriorBox=prior_box, PriorBoxVar=prior_box_var, TargetBox=target_box, OutputBox=out")
      .expands(boxCoder);

  ops.define("yolo_box",
             "Tensor x, Tensor img_size, int[] anchors=[], int class_num=1, "
             "float conf_thresh=0.01, int downsample_ratio=32, bool clip_bbox=true, "
             "float scale_x_y=1, bool iou_aware=false, float iou_aware_factor=0.5 "
             "-> Tensor(boxes), Tensor(scores)")
      .legacy("yolo_box", "ImgSize=img_size")
      .expands(yoloBox);
}

}  // namespace pirc::paddle
