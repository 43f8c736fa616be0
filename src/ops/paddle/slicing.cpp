// Ops that read or write a box of elements, given by starts, ends and steps.
#include "ops/paddle/declaration.h"
#include "ops/paddle/indexing.h"
#include "ops/paddle/stored_values.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// A negative position counts from the end. The sign may be left to the run.
DimExpr fromFront(DimExpr position, DimExpr size) {
  if (position.range().min >= kMaxDimension) return size;
  if (position.range().max <= -kMaxDimension) return -1;
  return position + min(max(-position, 0), 1) * size;
}

// The positions that are picked along one axis.
struct Run {
  DimExpr first, count;
  int64_t step = 1;
};

Run singleIndex(const Call& c, DimExpr position, DimExpr size) {
  const DimExpr first = fromFront(position, size);
  c.rules().require(allOf({pirc::atLeast(first, 0), pirc::atMost(first + 1, size)}), [&] {
    return fmt::format("there is no index {} in a size of {}", position.str(), size.str());
  });
  return {first, 1};
}

Run forwards(DimExpr start, DimExpr end, int64_t step, DimExpr size) {
  const DimExpr first = fromFront(start, size);
  const DimExpr stop = min(fromFront(end, size), size);
  return {max(first, 0), ceilDiv(max(min(stop, stop - first), 0), step), step};
}

// Paddle 2 reads an end of -1 as the place before the first element, and stops at `lowest_end` for
// any other that lies outside.
Run backwards(const Call& c, DimExpr start, DimExpr end, int64_t step, DimExpr size) {
  DimExpr first = fromFront(start, size);
  DimExpr stop = max(fromFront(end, size), -1);
  if (c.has("lowest_end")) {
    const DimExpr near = min(max(end, -2), 0) + 1;
    const DimExpr isOther = max(near, -near);
    first = max(first, 0);
    stop = (max(stop, c.integer("lowest_end")) + 1) * isOther - 1;
  }
  first = min(first, size - 1);
  return {first, ceilDiv(max(first - stop, 0), -DimExpr(step)), step};
}

// A position that only the run can tell is brought into range there, so that one symbol, which
// counts from the front, stands for it.
DimExpr positionFrom(Tensor given, DimExpr size, bool isIndex, std::string_view what) {
  if (given.type().data) return given.type().data->front();
  const Tensor limit = sizeAs(given.builder(), DType::Int64, size);
  const DimExpr position =
      sizeFrom(isIndex ? indicesInto(given, size)
                       : clamp(select(isLess(given, 0), given + limit, given), 0, limit),
               what);
  given.builder().rules().require(pirc::atMost(position, size),
                                  [&] { return fmt::format("{} is out of range", what); });
  return position;
}

struct Box {
  std::vector<Run> runs;  // one for each axis
  Ints dropped;

  // `steps` is empty if all are 1.
  Box(const Call& c, std::string_view droppedName, Ints steps)
      : runs(mapTo(c.x().shape(), [](DimExpr size) { return Run{0, size}; })) {
    const Tensor x = c.x();
    const auto axesOf = [&](std::string_view name) {
      return mapTo(c.ints(name), [&](int64_t axis) { return x.axis(axis); });
    };
    const Ints axes = axesOf("axes");
    dropped = axesOf(droppedName);
    const Tensors starts = c.elements("starts");
    const Tensors ends = c.elements("ends");
    if (steps.empty()) steps.resize(axes.size(), 1);
    if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
      fail("starts, ends and steps need one entry for each of the axes {}", listText(axes));
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t step = std::clamp(steps[i], -kMaxDimension, kMaxDimension);
      if (step == 0) fail("a step is 0");
      const DimExpr size = x.dim(axes[i]);
      const bool isIndex = contains(dropped, axes[i]);
      const auto position = [&](const Tensors& given, std::string_view name) {
        const std::string what = fmt::format("{}[{}]", name, i);
        return isIndex || step > 0 ? positionFrom(given[i], size, isIndex, what)
                                   : signedSizeFrom(given[i], what);
      };
      const DimExpr start = position(starts, "starts");
      if (isIndex) {
        runs[axes[i]] = singleIndex(c, start, size);
      } else if (step > 0) {
        runs[axes[i]] = forwards(start, position(ends, "ends"), step, size);
      } else {
        runs[axes[i]] = backwards(c, start, position(ends, "ends"), step, size);
      }
    }
  }

  Tensor read(Tensor x) const {
    int64_t axis = 0;
    for (const Run& run : runs) x = slice(x, axis++, run.first, run.count, run.step);
    return dropAxes(x, dropped);
  }
};

Tensor plainSlice(const Call& c) { return Box(c, "decrease_axis", {}).read(c.x()); }

// The value broadcasts to what indexing would give, which lacks the dropped axes and has new ones.
Tensor assignToBox(const Call& c, Tensor value) {
  const Box box(c, "decrease_axes", c.ints("steps"));
  const Dims counts = mapTo(box.runs, std::mem_fn(&Run::count));
  const Ints added = c.ints("none_axes");
  Dims indexed;
  for (int64_t axis = 0; axis < std::ssize(counts); ++axis) {
    indexed.insert(indexed.end(), std::ranges::count(added, axis), 1);
    if (!contains(box.dropped, axis)) indexed.push_back(counts[axis]);
  }
  const auto isTrailing = [&](int64_t axis) { return axis >= std::ssize(counts); };
  indexed.insert(indexed.end(), std::ranges::count_if(added, isTrailing), 1);
  value = dropAxes(cast(value, c.x().dtype()), sequence(0, value.rank() - std::ssize(indexed)));
  return updateSlice(c.x(), reshape(broadcastTo(value, indexed), counts),
                     mapTo(box.runs, std::mem_fn(&Run::first)),
                     mapTo(box.runs, std::mem_fn(&Run::step)));
}

// A size of -1 takes the rest of the axis.
Tensor crop(const Call& c) {
  Tensor x = c.x();
  const Dims shape = c.has("y") ? c.tensor("y").shape() : c.sizes("shape");
  Dims offsets = c.sizes("offsets");
  if (offsets.empty()) offsets.resize(shape.size());
  if (std::ssize(shape) != x.rank() || offsets.size() != shape.size()) {
    fail("shape and offsets need one entry for each axis of {}", x.type().str());
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const DimExpr rest = x.dim(axis) - offsets[axis];
    const DimExpr size = shape[axis] == -1 ? rest : shape[axis];
    c.rules().require(allOf({pirc::atLeast(offsets[axis], 0), pirc::atMost(size, rest)}), [&] {
      return fmt::format("{} at {} leaves {}", str(shape), str(offsets), str(c.x().shape()));
    });
    x = slice(x, axis, offsets[axis], size);
  }
  return x;
}

}  // namespace

void declareSlicing(Declarer& ops) {
  const std::string bounds =
      "Input=x, StartsTensor=starts, StartsTensorList=starts, EndsTensor=ends, EndsTensorList=ends";

  ops.define("slice",
             "Tensor x, int[] axes, IntArray starts, IntArray ends, int[] infer_flags=[], "
             "int[] decrease_axis=[] -> Tensor(out)")
      .legacy("slice", bounds)
      .expands(plainSlice);

  ops.define("slice_array",
             "Tensor x, IntArray starts, IntArray ends, int[] axes=[0], int[] decrease_axis=[] -> "
             "Tensor(out)")
      .expands(plainSlice);

  ops.define("strided_slice",
             "Tensor x, int[] axes, IntArray starts, IntArray ends, IntArray strides, "
             "int[] infer_flags=[], int[] decrease_axis=[], int? lowest_end -> Tensor(out)")
      .legacy("strided_slice", bounds + ", StridesTensor=strides, StridesTensorList=strides",
              {{"lowest_end", 0}})
      .expands(
          [](const Call& c) { return Box(c, "decrease_axis", c.ints("strides")).read(c.x()); });

  const std::string box =
      "IntArray starts=[], IntArray ends=[], IntArray steps=[], int[] axes, "
      "int[] decrease_axes=[], int[] none_axes=[], int? lowest_end";
  ops.define("set_value",
             fmt::format("Tensor x, {}, Tensor? value, DataType? dtype, {} -> Tensor(out)", box,
                         kStoredValueArguments))
      .legacy("set_value", bounds + ", StepsTensorList=steps, ValueTensor=value",
              {{"lowest_end", -1}})
      .expands([](const Call& c) {
        return assignToBox(c, c.has("value") ? c.tensor("value") : storedValues(c, c.x().dtype()));
      });

  ops.define("set_value_with_tensor", fmt::format("Tensor x, Tensor value, {} -> Tensor(out)", box))
      .expands([](const Call& c) { return assignToBox(c, c.tensor("value")); });

  ops.define("crop", "Tensor x, IntArray shape=[], IntArray offsets=[], Tensor? y -> Tensor(out)")
      .legacy("crop_tensor", "ShapeTensor=shape, OffsetsTensor=offsets")
      .legacy("crop")
      .expands(crop);
}

}  // namespace pirc::paddle
