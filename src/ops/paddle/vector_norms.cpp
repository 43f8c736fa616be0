// The lengths of vectors, and scaling by them.
#include <cmath>

#include "ops/paddle/declaration.h"
#include "ops/paddle/math.h"
#include "ops/prim.h"
#include "support/text.h"

namespace pirc::paddle {
namespace {

using namespace prim;

Ints allAxes(Tensor x) { return sequence(0, x.rank()); }

// The axes stay, with size 1.
Tensor lengthOf(Tensor x, double order, const Ints& axes) {
  if (order == 0) {
    return reduce(cast(apply(ScalarOp::NotEqual, {x, 0}), x.dtype()), ScalarOp::Add, axes);
  }
  if (std::isinf(order)) return reduce(abs(x), order > 0 ? ScalarOp::Max : ScalarOp::Min, axes);
  return power(reduce(power(abs(x), order), ScalarOp::Add, axes), 1 / order);
}

Tensor lengthAlong(Tensor x, double order, const Ints& axes, bool keepAxes) {
  const Tensor length = lengthOf(x, order, axes);
  return keepAxes ? length : dropAxes(length, mapTo(axes, [&](int64_t a) { return x.axis(a); }));
}

Tensor wholeLength(Tensor x, double order) { return lengthAlong(x, order, allAxes(x), false); }

}  // namespace

void declareVectorNorms(Declarer& ops) {
  // Only the gradient uses epsilon.
  ops.define("p_norm",
             "Tensor x, float porder=2, int axis=-1, float epsilon=1e-12, bool keepdim=false, "
             "bool asvector=false -> Tensor(out)")
      .legacy("p_norm")
      .inFloat32()
      .expands([](const Call& c) {
        const bool whole = c.flag("asvector") || c.x().rank() == 0;
        return lengthAlong(c.x(), c.real("porder"), whole ? allAxes(c.x()) : c.ints("axis"),
                           c.flag("keepdim"));
      });

  ops.define("frobenius_norm",
             "Tensor x, IntArray axis=[], bool keep_dim=false, bool reduce_all=false, "
             "DataType? in_dtype, DataType? out_dtype -> Tensor(out)")
      .legacy("frobenius_norm", "dim=axis", {{"axis", Ints{0}}})
      .inFloat32()
      .expands([](const Call& c) {
        if (c.has("out_dtype")) unsupported("a norm in another type");
        const bool whole = c.flag("reduce_all") || c.ints("axis").empty();
        return lengthAlong(c.x(), 2, whole ? allAxes(c.x()) : c.ints("axis"), c.flag("keep_dim"));
      });

  ops.define("l1_norm", "Tensor x -> Tensor(out)")
      .legacy("l1_norm")
      .inFloat32()
      .expands([](const Call& c) { return wholeLength(c.x(), 1); });

  ops.define("squared_l2_norm", "Tensor x -> Tensor(out)")
      .legacy("squared_l2_norm")
      .inFloat32()
      .expands([](const Call& c) {
        return reshape(reduce(c.x() * c.x(), ScalarOp::Add, allAxes(c.x())), {1});
      });

  ops.define("dist", "Tensor x, Tensor y, float p=2 -> Tensor(out)")
      .legacy("dist")
      .inFloat32()
      .expands([](const Call& c) { return wholeLength(c.x() - c.tensor("y"), c.real("p")); });

  ops.define("norm", "Tensor x, int axis, float epsilon=1e-10 -> Tensor(out), Tensor(norm)")
      .legacy("norm")
      .inFloat32()
      .expands([](const Call& c) -> Results {
        const Tensor squares = reduce(c.x() * c.x(), ScalarOp::Add, c.ints("axis"));
        const Tensor length = sqrt(squares + c.real("epsilon"));
        return {c.x() / length, length};
      });

  // `y` has a row for each of `x`, or one for all.
  ops.define("cos_sim", "Tensor x, Tensor y -> Tensor(out), Tensor(x_norm), Tensor(y_norm)")
      .legacy("cos_sim", "XNorm=x_norm, YNorm=y_norm")
      .inFloat32()
      .expands([](const Call& c) -> Results {
        const auto asRows = [](Tensor all) {
          return reshape(all, {all.dim(0), product(std::span(all.shape()).subspan(1))});
        };
        const Tensor x = asRows(c.x());
        const Tensor y = asRows(c.tensor("y"));
        const Tensor xLength = lengthOf(x, 2, {1});
        const Tensor yLength = lengthOf(y, 2, {1});
        const Tensor dot = reduce(x * y, ScalarOp::Add, {1});
        return {dot / (xLength * yLength), xLength, yLength};
      });

  ops.define("clip_by_norm", "Tensor x, float max_norm -> Tensor(out)")
      .legacy("clip_by_norm")
      .inFloat32()
      .expands([](const Call& c) {
        return c.x() * atMost(c.real("max_norm") / wholeLength(c.x(), 2), 1);
      });

  ops.define("renorm", "Tensor x, float p, int axis, float max_norm -> Tensor(out)")
      .legacy("renorm")
      .inFloat32()
      .expands([](const Call& c) {
        Ints others = allAxes(c.x());
        std::erase(others, c.x().axis(c.integer("axis")));
        // With the 1 first, a part whose length is NaN stays as it is, as it does in Paddle.
        const Tensor length = lengthOf(c.x(), c.real("p"), others);
        return c.x() * apply(ScalarOp::Min, {1, c.real("max_norm") / length});
      });
}

}  // namespace pirc::paddle
