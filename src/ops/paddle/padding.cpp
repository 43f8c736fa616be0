#include "ops/paddle/declaration.h"
#include "ops/paddle/spatial.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// One for each axis. A negative padding cuts elements off.
using Paddings = std::vector<Padding>;

Tensor padWithValue(const Call& c, const Paddings& paddings) {
  Tensor x = c.x();
  Dims shape, starts;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto [before, after] = paddings[axis];
    shape.push_back(before + x.dim(axis) + after);
    starts.push_back(max(before, 0));
    x = slice(x, axis, max(-before, 0), x.dim(axis) + min(before, 0) + min(after, 0));
  }
  if (shape == x.shape()) return x;
  const Tensor frame = broadcastTo(c.scalar("pad_value", x.dtype()), shape);
  return updateSlice(frame, x, starts, Ints(x.rank(), 1));
}

// A gather clamps its indices, which is all that `replicate` asks for.
Tensor sourcesAlong(const Call& c, DimExpr size, Padding padding, std::string_view mode) {
  const auto number = [&](DimExpr value) { return sizeAs(c.builder(), DType::Int64, value); };
  const Tensor position = iota(c.builder(), padding.before + size + padding.after);
  const Tensor index = position - number(padding.before);
  if (mode == "circular") {
    const Tensor period = number(size);
    return index - floorDivide(index, period) * period;
  }
  if (mode != "reflect") return index;
  for (const DimExpr margin : {padding.before, padding.after}) {
    c.rules().require(pirc::atLeast(size, margin + 1), [&] {
      return fmt::format("a size of {} cannot reflect {} elements", size.str(), margin.str());
    });
  }
  const Tensor last = number(size - 1);
  return last - abs(last - abs(index));
}

Paddings paddingsOf(const Call& c, int64_t count) {
  const Dims given = c.sizes("paddings");
  if (std::ssize(given) != 2 * count) {
    fail("paddings must be {} numbers, but is {}", 2 * count, str(given));
  }
  return mapTo(sequence(0, count),
               [&](int64_t i) { return Padding{given[2 * i], given[2 * i + 1]}; });
}

// The paddings of `pad3d` start at the last spatial axis, and those of `pad2d` at the first.
Tensor padImage(const Call& c) {
  const Tensor x = c.x();
  const bool isPlanar = c.flag("planar");
  expectRank(x, isPlanar ? 4 : 5, "the input");
  Paddings paddings = paddingsOf(c, x.rank() - 2);
  if (!isPlanar) std::ranges::reverse(paddings);
  paddings.insert(isChannelLast(c) ? paddings.end() : paddings.begin(), Padding());
  paddings.insert(paddings.begin(), Padding());
  const std::string mode =
      c.oneOf("mode", {"constant", "reflect", "replicate", "edge", "circular"});
  if (mode == "constant") return padWithValue(c, paddings);
  Tensors sources;
  Ints axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (paddings[axis].before == 0 && paddings[axis].after == 0) continue;
    sources.push_back(
        alongAxis(sourcesAlong(c, x.dim(axis), paddings[axis], mode), axis, x.rank()));
    axes.push_back(axis);
  }
  return axes.empty() ? x : gather(x, sources, axes);
}

}  // namespace

void declarePadding(Declarer& ops) {
  ops.define("pad", "Tensor x, int[] paddings, Scalar pad_value=0 -> Tensor(out)")
      .legacy("pad")
      .expands([](const Call& c) { return padWithValue(c, paddingsOf(c, c.x().rank())); });

  ops.define("pad3d",
             "Tensor x, IntArray paddings, str mode='constant', float pad_value=0, "
             "str data_format='NCDHW', bool planar=false -> Tensor(out)")
      .legacy("pad3d", "value=pad_value")
      .legacy("pad2d", "", {{"planar", true}})
      .expands(padImage);
}

}  // namespace pirc::paddle
