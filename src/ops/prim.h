// The primitives, which all of Paddle's ops decompose into, and the functions that build them
// and read their attributes. Only the file that defines a primitive spells its attributes' names.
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
const Literal& constantValue(const Operation& constant);
// Of rank 0.
Tensor scalar(Builder& builder, DType dtype, double value);
// An integer tensor whose elements the host computes from the symbols.
Tensor dims(Builder& builder, DType dtype, const Ints& shape, const Dims& values);
Dims dimsValues(const Operation& dims);
// A size as a tensor of rank 0, of any type.
Tensor sizeAs(Builder& builder, DType dtype, DimExpr size);
// int64[size]: 0, 1, 2, ...
Tensor iota(Builder& builder, DimExpr size);
// The same as a tensor of `rank` that varies along `axis` alone.
Tensor iotaAlong(Builder& builder, DimExpr size, int64_t axis, int64_t rank);
Tensor filled(Builder& builder, DType dtype, const Dims& shape, double value);

// ---- Sizes from data

// Gives a data symbol its value, for all later ops. It is never dropped or moved.
inline constexpr std::string_view kSize = "prim.size";

// `value` is an int64[].
void bindSymbol(Builder& builder, DimExpr symbol, Tensor value);
// The name of the symbol.
const std::string& boundSymbol(const Operation& size);

// The one element of an integer tensor, as a size: a formula if it is known, else a data symbol.
// The run fails unless it is from 0 to kMaxDimension. `what` tells it from the op's other ones.
DimExpr sizeFrom(Tensor value, std::string_view what);
// The same for a number that may be negative, and is clamped to kMaxDimension either way.
DimExpr signedSizeFrom(Tensor value, std::string_view what);

// ---- Checks on data

// Fails the run with a message unless its operand, a bool[], is true. It is never
// dropped or moved. The host decides, so a GPU is waited for.
inline constexpr std::string_view kRequire = "prim.require";

// The run fails unless every element of a bool tensor is true. Builds nothing if that is known.
void requireAll(Tensor condition, const std::string& problem);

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
Tensor bitcast(Tensor x, DType dtype);
Tensor quantize(Tensor x, DType dtype);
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
inline Tensor isAtMost(Operand a, Operand b) { return apply(ScalarOp::LessEqual, {a, b}); }
inline Tensor isNan(Tensor x) { return apply(ScalarOp::NotEqual, {x, x}); }
inline Tensor both(Tensor a, Tensor b) { return apply(ScalarOp::And, {a, b}); }
inline Tensor either(Tensor a, Tensor b) { return apply(ScalarOp::Or, {a, b}); }
// `0 <= index < size`
Tensor isWithin(Tensor index, DimExpr size);
inline Tensor select(Tensor condition, Operand ifTrue, Operand ifFalse) {
  return apply(ScalarOp::Select, {condition, ifTrue, ifFalse});
}
// For an index, whose kernel then reports that it is out of range. See also requireAll.
inline Tensor checked(Tensor condition, Tensor x) {
  return apply(ScalarOp::Checked, {condition, x});
}
inline Tensor floor(Tensor x) { return apply(ScalarOp::Floor, {x}); }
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

// Aligned at the last axis. Whether a size of `x` is 1 may be left to run time.
Tensor broadcastTo(Tensor x, const Dims& shape);
Tensor reshape(Tensor x, const Dims& shape);
// Without `axes`, whose sizes must be 1.
Tensor dropAxes(Tensor x, const Ints& axes);
// A vector as a tensor of `rank` that varies along `axis` alone.
Tensor alongAxis(Tensor vector, int64_t axis, int64_t rank);
// Axis `i` of the result is axis `order[i]` of `x`.
Tensor transpose(Tensor x, const Ints& order);
Ints permutationOf(const Operation& transpose);
Tensor moveAxis(Tensor x, int64_t from, int64_t to);
Tensor concat(const Tensors& parts, int64_t axis);
// Of a concat or a scan.
int64_t axisOf(const Operation& op);

// Along `axis`, `size` elements from `start`, `step` apart. The step may be negative.
struct SliceSpec {
  int64_t axis;
  DimExpr start, size;
  int64_t step = 1;

  static SliceSpec of(const Operation& op);
  Attributes attributes() const;
};
Tensor slice(Tensor x, int64_t axis, DimExpr start, DimExpr size, int64_t step = 1);
// Makes shape inference refuse this slice unless it can prove that the slice stays in bounds.
void requireProvenBounds(Operation& slice);

// Whether the op can multiply the reads of its first operand's elements.
bool repeatsElements(const Operation& op);

// Runs of axes that hold the same elements before and after a reshape. Sizes of 1 are in none.
struct ReshapeGroup {
  Ints from, to;
};
std::vector<ReshapeGroup> reshapeGroups(const Dims& from, const Dims& to);

// ---- Indexing. Indices are int64, and are clamped to their axis.

inline constexpr std::string_view kGather = "prim.gather";
inline constexpr std::string_view kScatter = "prim.scatter";
inline constexpr std::string_view kUpdateSlice = "prim.update_slice";

// Integers of any width as indices along an axis of `size`. The run fails if one is outside it.
enum class Negatives { Fail, CountFromEnd };
Tensor checkedIndices(Tensor indices, DimExpr size, Negatives negatives);

// Along `axes[k]`, an element of the result is read at `indices[k]`; along the other axes, at its
// own index. The index tensors have the rank of `x`. They broadcast to the result, and give its
// sizes along `axes`.
Tensor gather(Tensor x, const Tensors& indices, const Ints& axes);
// Along one axis, by a vector.
Tensor gather(Tensor x, Tensor indices, int64_t axis);
// The reverse: a copy of `x`, into which the elements of `updates` are combined in row-major order.
// `combiner` is Add, Mul, Max or Min, or Copy to overwrite.
Tensor scatter(Tensor x, Tensor updates, const Tensors& indices, const Ints& axes,
               ScalarOp combiner);
// The `axes` of a gather or a scatter.
Ints indexedAxes(const Operation& op);

// Element `i` of the updates goes to `starts + i * steps`. A step may be negative.
struct UpdateSliceSpec {
  Dims starts;
  Ints steps;

  static UpdateSliceSpec of(const Operation& op);
  Attributes attributes() const;
};
// A copy of `x`, with `updates` written into it.
Tensor updateSlice(Tensor x, Tensor updates, const Dims& starts, const Ints& steps);

// Whether the op's result is its first operand with some elements changed.
inline bool isUpdate(const Operation& op) { return op.is(kScatter) || op.is(kUpdateSlice); }

// int64[count]: where a vector of bools is true. The count is a data symbol; see sizeFrom.
Tensor positionsOf(Tensor mask, std::string_view what);

// ---- Calls, for algorithms that are not loop nests

// See ops/call.h.
inline constexpr std::string_view kCall = "prim.call";

// Along `axis`, the int64 positions of the first `count` elements in sorted order. Equal elements
// keep their order, and a NaN is greater than all else.
Tensor argsort(Tensor x, int64_t axis, bool descending, DimExpr count);

// ---- Random numbers

// The context's seed, and its count of draws so far, as int64[2]. A call on it updates it in place,
// so each draw has an op of its own, which is never merged with another.
inline constexpr std::string_view kGenerator = "prim.generator";

// int32[count], with new bits each time that it runs.
Tensor randomBits(Builder& builder, DimExpr count);

// ---- Reductions

inline constexpr std::string_view kReduce = "prim.reduce";
inline constexpr std::string_view kWindowReduce = "prim.window_reduce";
inline constexpr std::string_view kScan = "prim.scan";

// `combiner` is Add, Mul, Max or Min; a NaN anywhere gives NaN. Reduced axes stay, with size 1.
Tensor reduce(Tensor x, ScalarOp combiner, Ints axes);
// Of a `reduce`, in ascending order.
Ints reducedAxes(const Operation& reduce);
Tensor mean(Tensor x, const Ints& axes);
// Each element combined with all before it along `axis`.
Tensor scan(Tensor x, ScalarOp combiner, int64_t axis);
inline bool isReduction(const Operation& op) { return op.is(kReduce) || op.is(kWindowReduce); }
// Of a reduction, a scan or a scatter.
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

}  // namespace pirc::prim
