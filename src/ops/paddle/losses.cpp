#include "ops/paddle/declaration.h"
#include "ops/prim.h"

namespace pirc::paddle {
namespace {

using namespace prim;

// It builds on Paddle's softmax ops, and so shares their gradients.
Results crossEntropy(const Call& c) {
  const Tensor input = c.tensor("input");
  const Tensor label = c.tensor("label");
  const int64_t axis = input.axis(c.integer("axis"));
  const auto normalized = [&](std::string_view op) {
    return c.builder().create(op, {input}, {{"axis", axis}});
  };
  const bool takesScores = c.flag("use_softmax");
  const Tensor chances = takesScores ? normalized("pd_op.softmax") : input;
  if (c.flag("soft_label")) {
    c.rules().unify(input.shape(), label.shape(), "the shapes of the input and its soft labels");
    constexpr double kPaddlesLogOfZero = -1e20;
    const Tensor logs =
        takesScores ? normalized("pd_op.log_softmax") : atLeast(log(input), kPaddlesLogOfZero);
    return {chances, 0 - reduce(label * logs, ScalarOp::Add, {axis})};
  }
  Dims shape = input.shape();
  shape[axis] = 1;
  c.rules().unify(shape, label.shape(), "the shapes of the losses and the labels");
  const Tensor isIgnored = isEqual(cast(label, DType::Int64), c.real("ignore_index"));
  const Tensor classes =
      checkedIndices(select(isIgnored, 0, label), input.dim(axis), Negatives::Fail);
  const auto ofClass = [&](Tensor x) { return gather(x, Tensors{classes}, Ints{axis}); };
  const Tensor logs = takesScores ? ofClass(normalized("pd_op.log_softmax"))
                                  : log(select(isIgnored, 1, ofClass(input)));
  return {chances, select(isIgnored, 0, 0 - logs)};
}

}  // namespace

void declareLosses(Declarer& ops) {
  // On the CPU, Paddle is always numerically stable.
  ops.define("cross_entropy_with_softmax",
             "Tensor input, Tensor label, bool soft_label=false, bool use_softmax=true, "
             "bool numeric_stable_mode=true, int ignore_index=-100, int axis=-1 "
             "-> Tensor(softmax), Tensor(loss)")
      .legacy("softmax_with_cross_entropy", "Logits=input")
      .expands(crossEntropy);
}

}  // namespace pirc::paddle
