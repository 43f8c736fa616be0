#include "codegen/cpu/attention/hidden_keys.h"

namespace pirc::cpu {
namespace {

using loop::Ref;

// No float32 is as small as the weight of a score so far below the reference.
constexpr double kWeightlessExponent = -104;

// The largest magnitude among the strips that it is given. As integers, the bits of magnitudes
// have their order, with NaN on top.
class LargestMagnitude {
 public:
  explicit LargestMagnitude(const AttentionTask& task)
      : task_(task),
        builder_(task.builder),
        bits_(builder_.variable(builder_.zero({DType::Int32, task.lanes}))) {}

  enum class Negatives { Count, AreZero };
  void add(const AttentionTensor& tensor, loop::Address start, DimExpr first, Negatives negatives) {
    using enum ScalarOp;
    constexpr int kUnroll = 4;
    builder_.forStrips(first, tensor.length, task_.lanes, kUnroll, [&](const auto& strips) {
      for (const Strip& strip : strips) {
        Ref elements = task_.loadAlong(tensor, start, strip);
        if (negatives == Negatives::AreZero) {
          elements = builder_.apply(Max, {elements, builder_.real(DType::Float32, 0)});
        }
        const Ref bits = builder_.bitcast(builder_.apply(Abs, {elements}), DType::Int32);
        builder_.set(bits_, builder_.apply(Max, {builder_.get(bits_), bits}));
      }
    });
  }

  Ref result() const {
    return builder_.bitcast(builder_.reduceLanes(builder_.get(bits_), ScalarOp::Max),
                            DType::Float32);
  }

 private:
  const AttentionTask& task_;
  loop::Builder& builder_;
  Ref bits_;
};

}  // namespace

bool maySkipHiddenKeys(const prim::Attention& op) {
  return op.causal && op.causal->fill < 2 * kWeightlessExponent;
}

HiddenKeys::HiddenKeys(const AttentionTask& task) : task_(task) {
  using enum LargestMagnitude::Negatives;
  const DimExpr first = task.keysSeenBy(0);
  const auto sizeOfHidden = [&](const AttentionTensor& tensor) {
    LargestMagnitude largest(task);
    task.builder.loop(first, task.op.keys, 1,
                      [&](DimExpr key) { largest.add(tensor, task.keyAt(tensor, key), 0, Count); });
    return largest.result();
  };
  valueSize_ = sizeOfHidden(task.value);
  if (!task.op.causal->adds) return;
  keySize_ = sizeOfHidden(task.key);
  for (const AttentionMask& mask : task.masks) {
    LargestMagnitude largest(task);
    task.builder.loop(0, task.variesByRow(mask.values) ? task.rows() : 1, 1, [&](DimExpr row) {
      largest.add(mask.values, task.rowAt(mask.values, row), first, AreZero);
    });
    maskBounds_.push_back(largest.result());
  }
}

Ref HiddenKeys::areNegligible(Ref querySizes, Ref references) const {
  using enum ScalarOp;
  loop::Builder& builder = task_.builder;
  const auto real = [&](double value) { return builder.real(DType::Float32, value); };
  Ref score = real(task_.op.causal->fill);
  if (task_.op.causal->adds) {
    // No term is negative, so the sum also bounds a mask that replaces. The 2 is for rounding.
    Ref bound = builder.apply(Mul, {querySizes, keySize_});
    for (const Ref mask : maskBounds_) bound = builder.apply(Add, {bound, mask});
    score = builder.apply(Add, {builder.apply(Add, {bound, bound}), score});
  }
  // The least weight of a softmax that clips would show beside larger values.
  const double largestValue = task_.op.clips ? 1e12 : OnlineSoftmax::kInfinity;
  const Ref exponent = builder.apply(Sub, {score, references});
  return builder.apply(And, {builder.apply(Less, {exponent, real(kWeightlessExponent)}),
                             builder.apply(Less, {valueSize_, real(largestValue)})});
}

}  // namespace pirc::cpu
