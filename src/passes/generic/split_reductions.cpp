#include <cmath>

#include "ops/blocks.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// Keeps the products of window sizes from overflowing.
constexpr int64_t kLongestCounted = 256;

Value* split(Program& program, Operation& op) {
  // Half floats would be rounded, and might overflow, between the two steps.
  if (!op.is(prim::kReduce) || isHalf(op.result()->type.dtype)) return nullptr;
  Ints axes = prim::reducedAxes(op);
  const Type& source = op.operand(0)->type;
  Ints order = significantOrder(source);
  // Where the innermost axis is reduced, each result already reads one contiguous run.
  if (axes.size() < 2 || order.empty() || contains(axes, order.back())) return nullptr;
  constexpr int64_t kShort = 256;
  const DimExpr length = product(mapTo(axes, [&](int64_t axis) { return source.shape[axis]; }));
  if (length.range().max <= kShort) return nullptr;

  std::erase_if(order, [&](int64_t axis) { return !contains(axes, axis); });
  if (order.size() < 2) return nullptr;
  std::erase(axes, order.back());
  Builder builder(program, op);
  const Tensor rows = prim::reduce(builder(op.operand(0)), prim::combinerOf(op), {order.back()});
  const Tensor whole = prim::reduce(rows, prim::combinerOf(op), axes);
  setLayout(*rows.value(), source.axisOrder());
  setLayout(*whole.value(), op.result()->type.axisOrder());
  return whole.value();
}

// Leaves an axis as it is.
prim::Window singleWindows(DimExpr count) {
  return {.count = count, .size = 1, .step = 1, .pad = 0};
}

// Half floats would be rounded between two steps of a sum.
bool isSeparable(const Operation& op) {
  return op.is(prim::kWindowReduce) &&
         (!isHalf(op.result()->type.dtype) || prim::combinerOf(op) == ScalarOp::Max);
}

// Vectors cannot run along an axis whose windows are clipped. Where that is the innermost one, the
// other axes go first, and then strided slices of the padded rows are combined.
Value* sliceWindows(Program& program, Operation& op) {
  using namespace prim;
  constexpr int64_t kWidest = 16;
  if (!isSeparable(op)) return nullptr;
  const Type& result = op.result()->type;
  const int64_t axis = result.rank() - 1;
  const ScalarOp combiner = combinerOf(op);
  const Ints order = significantOrder(result);
  std::vector<Window> windows = windowsOf(op);
  if (windows.empty() || order.empty() || order.back() != axis || !isFloat(result.dtype) ||
      (combiner != ScalarOp::Add && combiner != ScalarOp::Max)) {
    return nullptr;
  }
  const Window last = windows.back();
  const int64_t width = last.size.constant().value_or(0), step = last.step.constant().value_or(0);
  if (width < 2 || width > kWidest || step < 1 || last.divisor != 1 || last.pad.range().min < 0) {
    return nullptr;
  }

  Builder builder(program, op);
  Tensor rows = builder(op.operand(0));
  const DimExpr length = rows.dim(axis);
  windows.back() = singleWindows(length);
  if (windows.size() > 1) rows = windowReduce(rows, combiner, windows);
  Tensors parts;
  const auto pad = [&](DimExpr size) {
    Dims shape = rows.shape();
    shape[axis] = size;
    const double identity = combiner == ScalarOp::Add ? 0 : -HUGE_VAL;
    if (size != 0) parts.push_back(filled(builder, result.dtype, shape, identity));
  };
  pad(last.pad);
  parts.push_back(rows);
  pad(max(last.end(last.count - 1) - length, 0));
  const Tensor padded = concat(parts, axis);
  Tensor total = slice(padded, axis, 0, last.count, step);
  for (int64_t tap = 1; tap < width; ++tap) {
    const Tensor term = slice(padded, axis, tap, last.count, step);
    total =
        combiner == ScalarOp::Add ? total + term : select(isNan(term), term, atLeast(total, term));
  }
  setLayout(*total.value(), result.axisOrder());
  return total.value();
}

// The rows of overlapping windows are shared, so 13x13 windows take 26 steps each and not 169.
Value* separate(Program& program, Operation& op) {
  if (!isSeparable(op)) return nullptr;
  const Type& source = op.operand(0)->type;
  const ScalarOp combiner = prim::combinerOf(op);
  std::vector<prim::Window> windows = prim::windowsOf(op);
  if (windows.size() < 2) return nullptr;
  const prim::Window last = windows.back();
  int64_t rows = 1, newRows = 1;  // of a window, and those that the one before it lacks
  for (const prim::Window& window : windows) {
    if (!window.size.constant() || !window.step.constant() || window.divisor != 1) return nullptr;
    if (&window == &windows.back()) break;
    rows *= std::min(*window.size.constant(), kLongestCounted);
    newRows *= std::min(*window.step.constant(), kLongestCounted);
  }
  // Storing a row's result and loading it again counts as some steps, and has to pay well.
  constexpr int64_t kStore = 6;
  const int64_t width = std::min(*last.size.constant(), kLongestCounted);
  if (rows * width < newRows * (width + kStore) + 2 * rows) return nullptr;

  Builder builder(program, op);
  const Tensor ofRows = prim::windowReduce(builder(op.operand(0)), combiner, {last});
  windows.back() = singleWindows(last.count);
  const Tensor whole = prim::windowReduce(ofRows, combiner, windows);
  setLayout(*ofRows.value(), source.axisOrder());
  setLayout(*whole.value(), op.result()->type.axisOrder());
  return whole.value();
}

}  // namespace

void splitReductions(Program& program) {
  rewriteEverywhere(program, {std::bind_front(split, std::ref(program)),
                              std::bind_front(sliceWindows, std::ref(program)),
                              std::bind_front(separate, std::ref(program))});
}

}  // namespace pirc
