// The primitives, which all of Paddle's ops decompose into, and the functions that build them.
#pragma once

#include "ops/builder.h"

namespace pirc::prim {

void registerPrimitives(OpRegistry& registry);

// ---- Sources

inline constexpr std::string_view kConstant = "prim.constant";
inline constexpr std::string_view kDims = "prim.dims";
inline constexpr std::string_view kIota = "prim.iota";

Tensor constant(Builder& builder, Literal value);
// A constant that comes from the weights. Passes compute with its contents, but decide nothing by
// them, so that the same code serves retrained weights.
Tensor learned(Builder& builder, Literal value);
bool isLearned(const Operation& op);
// Of rank 0.
Tensor scalar(Builder& builder, DType dtype, double value);
// An integer tensor whose elements the host computes from the symbols.
Tensor dims(Builder& builder, DType dtype, const Ints& shape, const Dims& values);
// A size as a tensor of rank 0, of any type.
Tensor sizeAs(Builder& builder, DType dtype, DimExpr size);
// int64[size]: 0, 1, 2, ...
Tensor iota(Builder& builder, DimExpr size);

// ---- Elementwise. These functions broadcast as NumPy does; the ops themselves do not.

// A tensor, or a number that takes the type of the tensors beside it.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(tensor) {}
  Operand(double number) : number_(number) {}
  const std::optional<Tensor>& tensor() const { return tensor_; }
  Tensor like(Tensor other) const;

 private:
  std::optional<Tensor> tensor_;
  double number_ = 0;
};

Tensor apply(ScalarOp op, const std::vector<Operand>& operands);
Tensor cast(Tensor x, DType dtype);
// The scalar op of an elementwise primitive.
std::optional<ScalarOp> scalarOpOf(const Operation* op);

inline Tensor operator+(Operand a, Operand b) { return apply(ScalarOp::Add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return apply(ScalarOp::Sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return apply(ScalarOp::Mul, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return apply(ScalarOp::Div, {a, b}); }
inline Tensor floorDivide(Tensor a, Operand b) { return apply(ScalarOp::FloorDiv, {a, b}); }
inline Tensor atLeast(Tensor x, Operand low) { return apply(ScalarOp::Max, {x, low}); }
inline Tensor atMost(Tensor x, Operand high) { return apply(ScalarOp::Min, {x, high}); }
inline Tensor clamp(Tensor x, Operand low, Operand high) { return atMost(atLeast(x, low), high); }
inline Tensor isEqual(Tensor a, Operand b) { return apply(ScalarOp::Equal, {a, b}); }
inline Tensor isLess(Operand a, Operand b) { return apply(ScalarOp::Less, {a, b}); }
inline Tensor isNan(Tensor x) { return apply(ScalarOp::NotEqual, {x, x}); }
inline Tensor select(Tensor condition, Operand ifTrue, Operand ifFalse) {
  return apply(ScalarOp::Select, {condition, ifTrue, ifFalse});
}
inline Tensor abs(Tensor x) { return apply(ScalarOp::Abs, {x}); }
inline Tensor sqrt(Tensor x) { return apply(ScalarOp::Sqrt, {x}); }
inline Tensor exp(Tensor x) { return apply(ScalarOp::Exp, {x}); }
inline Tensor log(Tensor x) { return apply(ScalarOp::Log, {x}); }
inline Tensor tanh(Tensor x) { return apply(ScalarOp::Tanh, {x}); }
inline Tensor erf(Tensor x) { return apply(ScalarOp::Erf, {x}); }
inline Tensor copy(Tensor x) { return apply(ScalarOp::Copy, {x}); }

// ---- Moving elements. A function that would change nothing builds nothing.

inline constexpr std::string_view kBroadcast = "prim.broadcast";
inline constexpr std::string_view kReshape = "prim.reshape";
inline constexpr std::string_view kTranspose = "prim.transpose";
inline constexpr std::string_view kSlice = "prim.slice";
inline constexpr std::string_view kConcat = "prim.concat";
inline constexpr std::string_view kGather = "prim.gather";

// Aligned at the last axis. Whether a size of `x` is 1 may be left to run time.
Tensor broadcastTo(Tensor x, const Dims& shape);
Tensor reshape(Tensor x, const Dims& shape);
// Without `axes`, whose sizes must be 1.
Tensor dropAxes(Tensor x, const Ints& axes);
// A vector as a tensor of `rank` that varies along `axis` alone.
Tensor alongAxis(Tensor vector, int64_t axis, int64_t rank);
// Axis `i` of the result is axis `order[i]` of `x`.
Tensor transpose(Tensor x, const Ints& order);
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
// `size` elements from `start`, `step` apart; the step may be negative.
Tensor slice(Tensor x, int64_t axis, DimExpr start, DimExpr size, int64_t step = 1);
Tensor concat(const Tensors& parts, int64_t axis);
// Picks along `axis` by a vector of int64 indices, which are clamped to it.
Tensor gather(Tensor x, Tensor indices, int64_t axis);

// Whether the op can multiply the reads of its first operand's elements.
bool repeatsElements(const Operation& op);

// Runs of axes that hold the same elements before and after a reshape. Sizes of 1 are in none.
struct ReshapeGroup {
  Ints from, to;
};
std::vector<ReshapeGroup> reshapeGroups(const Dims& from, const Dims& to);

// ---- Reductions

inline constexpr std::string_view kReduce = "prim.reduce";
inline constexpr std::string_view kWindowReduce = "prim.window_reduce";

// `combiner` is Add, Mul, Max or Min; a NaN anywhere gives NaN. Reduced axes stay, with size 1.
Tensor reduce(Tensor x, ScalarOp combiner, Ints axes);
Tensor mean(Tensor x, const Ints& axes);
ScalarOp combinerOf(const Operation& reduction);

// Along one axis, window `i` of `count` covers what lies inside the input of
// [floor((i * step - pad) / divisor), ceil((i * step - pad + size) / divisor)).
struct Window {
  DimExpr count, size, step, pad, divisor = 1;
  DimExpr begin(DimExpr i) const { return floorDiv(i * step - pad, divisor); }
  DimExpr end(DimExpr i) const { return ceilDiv(i * step - pad + size, divisor); }
};
// The windows are those of the last axes.
Tensor windowReduce(Tensor x, ScalarOp combiner, const std::vector<Window>& windows);
std::vector<Window> windowsOf(const Operation& op);

// ---- Contractions

inline constexpr std::string_view kMatmul = "prim.matmul";
inline constexpr std::string_view kConv = "prim.conv";
inline constexpr std::string_view kConvTranspose = "prim.conv_transpose";

// [batch..., M, K] by [K, N] or by [batch..., K, N].
Tensor matmul(Tensor a, Tensor b);

// Each list has one entry for each spatial axis. A convolution's output `o` reads input
// `o * stride - pad + k * dilation`, and 0 outside. In a transposed one the two change places.
struct ConvGeometry {
  Ints strides, dilations;
  Dims pads;   // before the first element; may be negative
  Dims sizes;  // of the output
  int64_t groups = 1;

  static ConvGeometry of(const Operation& op);
  Attributes attributes() const;
};
// [N, C, spatial...] by [F, C / groups, taps...].
Tensor conv(Tensor x, Tensor filter, const ConvGeometry& geometry);
// [N, C, spatial...] by [C, F / groups, taps...].
Tensor convTranspose(Tensor x, Tensor filter, const ConvGeometry& geometry);

// The same with the second operand packed for register tiles, in panels of output channels. One
// panel is the widest vector of float32, so that a single packing serves every instruction set.
// The attribute `channels` is the true number of output channels.
inline constexpr int64_t kPanelWidth = 16;
// [batch..., panels, K, kPanelWidth]
inline constexpr std::string_view kPackedMatmul = "prim.packed_matmul";
// [groups, panels, taps..., C / groups, kPanelWidth]
inline constexpr std::string_view kPackedConv = "prim.packed_conv";
// [taps..., C]
inline constexpr std::string_view kDepthwiseConv = "prim.depthwise_conv";

bool isConvolution(const Operation& op);
bool isPackedContraction(const Operation& op);
bool isContraction(const Operation& op);
inline bool isReduction(const Operation& op) { return op.is(kReduce) || op.is(kWindowReduce); }

}  // namespace pirc::prim
