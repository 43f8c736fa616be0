#include <cmath>

#include "analysis/levels.h"
#include "analysis/weights.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/inference.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

// A fold may give this many times the elements that it takes.
constexpr int64_t kMostGrowth = 16;
// How many elements of a large tensor are worked on at once.
constexpr int64_t kElementsAtOnce = 1 << 13;

// Ops that give many elements from few. They are computed only on behalf of a user that folds.
bool expands(const Operation& op) {
  if (op.is(prim::kReshape)) {
    const Operation* source = op.operand(0)->definingOp();
    return source != nullptr && expands(*source);
  }
  return op.is(prim::kIota) || (op.is(prim::kBroadcast) && prim::repeatsElements(op));
}

bool hasFixedShape(const Operation& op) {
  return canEvaluate(op) && constantsOf(op.result()->type.shape).has_value();
}

// How many stored elements stand behind a value, if it is constant.
std::optional<int64_t> storedElements(const Value* value) {
  const Operation* op = value->definingOp();
  if (op == nullptr) return std::nullopt;
  if (op->is(prim::kConstant)) return prim::constantValue(*op).count();
  if (!expands(*op) || !hasFixedShape(*op)) return std::nullopt;
  return op->operands().empty() ? 0 : storedElements(op->operand(0));
}

// The most elements that `compute` holds in one tensor. An empty one may come from a vast one.
int64_t largestOnTheWay(const Operation& op) {
  int64_t largest = *op.result()->type.count().constant();
  for (const Value* operand : op.operands()) {
    largest = std::max(largest, largestOnTheWay(*operand->definingOp()));
  }
  return largest;
}

Literal compute(const Operation& op);

// The strides that read a tensor of this shape as its broadcast to one of `rank`.
Ints broadcastStrides(const Ints& shape, size_t rank) {
  Ints strides(rank);
  int64_t stride = 1;
  for (size_t fromEnd = 1; fromEnd <= shape.size(); ++fromEnd) {
    const int64_t size = shape[shape.size() - fromEnd];
    if (size != 1) strides[rank - fromEnd] = stride;
    stride *= size;
  }
  return strides;
}

// Gives any part of a constant value, without writing out a broadcast.
std::function<Literal(int64_t first, int64_t count)> partsOf(const Value* value) {
  const Operation& op = *value->definingOp();
  if (!op.is(prim::kBroadcast)) return std::bind_front(&Literal::part, compute(op));
  const Literal source = compute(*op.operand(0)->definingOp());
  const Ints shape = *constantsOf(value->type.shape);
  return std::bind_front(&Literal::stridedPart, source, shape,
                         broadcastStrides(source.shape(), shape.size()), 0);
}

// The evaluator widens each operand to 64 bits, which for a whole weight would cost several times
// its memory.
Literal computeInParts(const Operation& elementwise) {
  const Type& type = elementwise.result()->type;
  const int64_t total = *type.count().constant();
  const auto operands = mapTo(elementwise.operands(), partsOf);
  std::string bytes;
  bytes.reserve(total * sizeOf(type.dtype));
  for (int64_t first = 0; first < total; first += kElementsAtOnce) {
    const int64_t count = std::min(kElementsAtOnce, total - first);
    const auto parts = mapTo(operands, [&](const auto& partOf) { return partOf(first, count); });
    bytes += elementwise.find<Evaluate>()->evaluate(elementwise, parts).bytes();
  }
  return {type.dtype, *constantsOf(type.shape), std::move(bytes)};
}

Literal compute(const Operation& op) {
  if (op.is(prim::kConstant)) return prim::constantValue(op);
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  // A copy shares its operand's bytes.
  if (scalarOp && scalarOp != ScalarOp::Copy) return computeInParts(op);
  const auto operands = mapTo(op.operands(), [](Value* v) { return compute(*v->definingOp()); });
  return op.find<Evaluate>()->evaluate(op, operands);
}

bool comesFromWeights(const Operation& op) {
  return prim::isLearned(op) || std::ranges::any_of(op.operands(), [](const Value* operand) {
           return comesFromWeights(*operand->definingOp());
         });
}

// One fold grows little, but a chain of them can double a constant at each step.
int64_t mostFoldedElements(const Program& program) {
  int64_t elements = 1 << 22;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(prim::kConstant)) {
      elements += prim::constantValue(op).count() * kMostGrowth;
    }
  });
  return elements;
}

// Whether the value, perhaps scaled and rearranged, is the right factor of a contraction.
bool becomesRightFactor(const Value* value, int steps = 6) {
  return std::ranges::any_of(value->users(), [&](const Operation* user) {
    if (prim::isContraction(*user)) return user->operand(1) == value;
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(user);
    const bool passesOn = scalarOp == ScalarOp::Mul || scalarOp == ScalarOp::Div ||
                          user->is(prim::kReshape) || user->is(prim::kTranspose);
    return passesOn && steps > 0 && becomesRightFactor(user->result(), steps - 1);
  });
}

// Even a layer with a single output needs its int8 weights to run in integers.
bool widensWeights(const Operation& op, bool isQuantizedProgram) {
  return std::ranges::any_of(op.operands(), [&](const Value* operand) {
    if (sizeOf(operand->type.dtype) >= sizeOf(op.result()->type.dtype)) return false;
    return isWeightMatrix(operand) || (isQuantizedProgram && operand->type.dtype == DType::Int8 &&
                                       becomesRightFactor(op.result()));
  });
}

// A program that quantises its own weights takes their scales from such maxima.
Value* foldMaxima(Program& program, Operation& op) {
  const Operation* stored = definedBy(op.operand(0), prim::kConstant);
  const Type& type = op.result()->type;
  if (stored == nullptr || prim::combinerOf(op) != ScalarOp::Max || !isFloat(type.dtype) ||
      !type.layout.empty() || prim::constantValue(*stored).count() == 0) {
    return nullptr;
  }
  const Literal& source = prim::constantValue(*stored);
  const Ints shape = *constantsOf(type.shape);
  std::vector<double> maxima(elementCount(shape), -HUGE_VAL);
  // For each element of the source, the place of its maximum.
  const Literal places = Literal::ofInts(DType::Int64, shape, sequence(0, std::ssize(maxima)));
  const Ints strides = broadcastStrides(shape, shape.size());
  for (int64_t first = 0; first < source.count(); first += kElementsAtOnce) {
    const int64_t count = std::min(kElementsAtOnce, source.count() - first);
    const Ints targets = places.stridedPart(source.shape(), strides, 0, first, count).ints();
    for (size_t i = 0; const double x : source.part(first, count).reals()) {
      double& maximum = maxima[targets[i++]];
      if (x > maximum || std::isnan(x)) maximum = x;
    }
  }
  Builder builder(program, op);
  return (prim::isLearned(*stored) ? prim::learned : prim::constant)(
             builder, Literal::ofReals(type.dtype, shape, maxima))
      .value();
}

Value* fold(Program& program, int64_t mostElements, bool isQuantizedProgram, Operation& op) {
  if (op.is(prim::kReduce)) return foldMaxima(program, op);
  if (!hasFixedShape(op) || expands(op) || !op.result()->type.layout.empty()) return nullptr;
  if (widensWeights(op, isQuantizedProgram)) return nullptr;
  int64_t stored = 0;
  for (const Value* operand : op.operands()) {
    const std::optional<int64_t> elements = storedElements(operand);
    if (!elements) return nullptr;
    stored += *elements;
  }
  const int64_t largest = largestOnTheWay(op);
  // Padding one channel to a panel must pass; an outer product of two long vectors must not.
  const bool pads = op.is(prim::kGather) && expands(*op.operand(1)->definingOp());
  constexpr int64_t kAlwaysSmall = 1 << 14;
  if (largest >
      std::max(kAlwaysSmall, stored * (pads ? PackedLayout::kWidestPanel : kMostGrowth))) {
    return nullptr;
  }
  if (largest > mostElements) {
    fail("{}: a constant of {} elements is past this program's limit of {}", program.describe(op),
         largest, mostElements);
  }
  Builder builder(program, op);
  return (comesFromWeights(op) ? prim::learned : prim::constant)(builder, compute(op)).value();
}

}  // namespace

Pattern constantFolder(Program& program) {
  return std::bind_front(fold, std::ref(program), mostFoldedElements(program),
                         isQuantized(program));
}

void foldConstants(Program& program) { rewriteEverywhere(program, {constantFolder(program)}); }

}  // namespace pirc
