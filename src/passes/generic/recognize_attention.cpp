// The search starts at the second product, and goes back through the softmax to the first. On the
// way forward again, each reshape or broadcast of the scores is applied to what they are made of.
// What a failed search has built is dead, and is erased at the end.
#include "passes/generic/recognize_attention.h"

#include <cmath>

#include "analysis/index_maps.h"
#include "analysis/triangles.h"
#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/inference.h"
#include "ops/prim.h"
#include "ops/prim/attention.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// ---- Matrices in batches

Dims batchIn(const Dims& shape) { return {shape.begin(), shape.end() - 2}; }

Dims withMatrix(Dims batch, DimExpr rows, DimExpr columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Tensor rebatched(Tensor x, const Dims& batch) {
  return reshape(x, withMatrix(batch, x.dim(-2), x.dim(-1)));
}

bool keepsMatrices(const Operation& map) {
  const Dims& from = map.operand(0)->type.shape;
  const Dims& to = map.result()->type.shape;
  return from.size() >= 2 && to.size() >= 2 &&
         std::ranges::equal(std::span(from).last(2), std::span(to).last(2));
}

// ---- Numbers

// The one element that fills the tensor.
Value* numberBehind(Value* value) {
  while (value->type.count() != 1) {
    const Operation* op = value->definingOp();
    if (op == nullptr || op->find<IndexMap>() == nullptr) return nullptr;
    value = op->operand(0);
  }
  return value;
}

// A tensor that is multiplied or divided by one number.
struct NumberScaling {
  ScalarOp op;
  Value* tensor;
  Value* number;

  static std::optional<NumberScaling> of(const Operation& op) {
    const std::optional<ScalarOp> scalarOp = scalarOpOf(&op);
    if (scalarOp != ScalarOp::Mul && scalarOp != ScalarOp::Div) return std::nullopt;
    for (size_t side = 0; side < (scalarOp == ScalarOp::Mul ? 2 : 1); ++side) {
      Value* number = numberBehind(op.operand(1 - side));
      if (number != nullptr) return NumberScaling{*scalarOp, op.operand(side), number};
    }
    return std::nullopt;
  }

  Tensor applyTo(Tensor x) const {
    return apply(op, {x, cast(reshape(x.builder()(number), {}), x.dtype())});
  }
};

// ---- Masks and grouped heads

// A tensor that broadcasts to `x`. Elementwise ops on broadcasts are computed before them.
Tensor beforeBroadcasts(Tensor x, int depth = 8) {
  Builder& builder = x.builder();
  const Operation* op = x.value()->definingOp();
  if (op != nullptr && op->is(kBroadcast)) return beforeBroadcasts(builder(op->operand(0)), depth);
  if (const std::optional<double> number =
          isFloat(x.dtype()) ? uniformNumber(x.value()) : std::nullopt) {
    return scalar(builder, x.dtype(), *number);
  }
  if (depth == 0 || scalarOpOf(op).value_or(ScalarOp::Checked) == ScalarOp::Checked) return x;
  const Tensors operands =
      mapTo(op->operands(), [&](Value* v) { return beforeBroadcasts(builder(v), depth - 1); });
  Dims shape(x.rank(), 1);
  for (const Tensor& operand : operands) {
    for (int64_t back = 1; back <= operand.rank(); ++back) {
      if (operand.dim(-back) != 1) shape[x.rank() - back] = x.dim(-back);
    }
  }
  if (shape == x.shape()) return x;
  return builder.create(
      op->name(), mapTo(operands, [&](Tensor v) { return broadcastTo(v, shape); }), op->attributes);
}

// Whether each run of `size` heads repeats the same elements.
bool repeatsHeads(Tensor x, int64_t size) {
  const DimExpr inRun = DimExpr::symbol("$inRun", {0, size - 1});
  Element element = {x.value(),
                     symbolicIndex({x.dim(0), floorDiv(x.dim(1), size), x.dim(2), x.dim(3)})};
  element.index[1] = element.index[1] * size + inRun;
  while (std::optional<Element> before = element.beforeMapOrWidening()) {
    element = std::move(*before);
  }
  return std::ranges::none_of(element.index, [&](DimExpr i) { return i.dependsOn(inRun); });
}

// Keeps one of each run of heads that both repeat.
void dropRepeatedHeads(Tensor& key, Tensor& value) {
  constexpr int64_t kLargestGroup = 256;
  const int64_t heads = key.dim(1).constant().value_or(1);
  for (int64_t size = std::min(heads, kLargestGroup); size > 1; --size) {
    if (heads % size != 0 || !repeatsHeads(key, size) || !repeatsHeads(value, size)) continue;
    key = slice(key, 1, 0, heads / size, size);
    value = slice(value, 1, 0, heads / size, size);
    return;
  }
}

// What some scores are made of. The tensors have their batch axes, and the masks their shape.
struct ScoreParts {
  Tensor query, key, scale;
  Tensors masks;
  // If the last mask is a causal one: that, and how many of `masks` it stands for.
  std::optional<CausalMask> causal;
  size_t causalOperands = 0;

  void reshapeTo(const Dims& batch) {
    query = rebatched(query, batch);
    key = rebatched(key, batch);
    for (Tensor& mask : masks) mask = rebatched(mask, batch);
  }

  void broadcastTo(const Dims& shape) {
    const DimExpr queries = shape[shape.size() - 2], keys = shape.back();
    if (queries != query.dim(-2) || keys != key.dim(-2)) causal.reset();
    query = prim::broadcastTo(query, withMatrix(batchIn(shape), queries, query.dim(-1)));
    key = prim::broadcastTo(key, withMatrix(batchIn(shape), keys, key.dim(-1)));
    for (Tensor& mask : masks) mask = prim::broadcastTo(mask, shape);
  }

  void addMask(const Tensors& operands, const Dims& shape, std::optional<CausalMask> asCausal) {
    for (const Tensor& operand : operands) masks.push_back(prim::broadcastTo(operand, shape));
    causal = asCausal && asCausal->fill < 0 ? asCausal : std::nullopt;
    causalOperands = operands.size();
  }
};

class AttentionMatcher {
 public:
  AttentionMatcher(Builder& builder, const Operation& product)
      : builder_(builder), product_(product), dtype_(product.result()->type.dtype) {}

  // The composite, and what stands for the product.
  struct Match {
    const Operation* attention;
    Tensor result;
  };

  std::optional<Match> match() {
    if (!isFloat(dtype_) || !typesOf(product_).isUniform()) return std::nullopt;
    std::optional<ScoreParts> parts = behindWeights(product_.operand(0), kLongestChain);
    if (!parts) return std::nullopt;
    const Dims& shape = product_.result()->type.shape;
    const Tensor stored = builder_(product_.operand(1));
    Tensor value = broadcastTo(stored, withMatrix(batchIn(shape), stored.dim(-2), stored.dim(-1)));

    const Dims batch = batchAndHeads(parts->query);
    parts->reshapeTo(batch);
    value = rebatched(value, batch);
    dropRepeatedHeads(parts->key, value);
    auto& [query, key, scale, masks, causal, causalOperands] = *parts;
    if (causal) {
      masks.erase(masks.end() - static_cast<ptrdiff_t>(causalOperands), masks.end());
      if (causal->diagonal == key.dim(2) - query.dim(2)) causal->diagonal.reset();
    }
    const Tensor whole = attention(query, key, value, scale, masks, {causal, true});
    Tensor result = reshape(whole, shape);
    for (const NumberScaling& scaling : afterwards_) result = scaling.applyTo(result);
    return Match{whole.value()->definingOp(), result};
  }

 private:
  static constexpr int kLongestChain = 32;

  // The op that defines a value which nothing but the attention reads.
  const Operation* privateOp(const Value* value, size_t uses = 1) const {
    const Operation* op = value->definingOp();
    const bool isPrivate = op != nullptr && &op->block() == &product_.block();
    return isPrivate && value->users().size() == uses ? op : nullptr;
  }
  const Operation* privateOp(const Value* value, ScalarOp scalarOp, size_t uses = 1) const {
    const Operation* op = privateOp(value, uses);
    return scalarOpOf(op) == scalarOp ? op : nullptr;
  }

  // Between 16-bit operands and float32, in which the composite computes anyway.
  bool isHarmlessCast(const Operation& op) const {
    const auto fits = [&](const Value* value) {
      return value->type.dtype == dtype_ || value->type.dtype == DType::Float32;
    };
    return scalarOpOf(&op) == ScalarOp::Cast && isHalf(dtype_) && fits(op.operand(0)) &&
           fits(op.result());
  }

  // Heads that were merged into the batch are split again, so that the result can lie as they did.
  static Dims batchAndHeads(Tensor query) {
    const Operation* merge = definedBy(query.value(), kReshape);
    const bool wasMerged = query.rank() == 3 && merge != nullptr && keepsMatrices(*merge);
    const Dims axes = batchIn(wasMerged ? merge->operand(0)->type.shape : query.shape());
    if (axes.empty()) return {1, 1};
    return {axes[0], product(std::span(axes).subspan(1))};
  }

  // ---- From the weights to the scores

  std::optional<ScoreParts> behindWeights(const Value* weights, int steps) {
    const Operation* op = privateOp(weights);
    if (op == nullptr || steps == 0) return std::nullopt;
    if (const Value* scores = softmaxOperand(*op)) return behindScores(scores, kLongestChain, 2);
    // Dropout may leave a factor.
    if (const std::optional<NumberScaling> scaling = NumberScaling::of(*op)) {
      if (!isModerate(scaling->number)) return std::nullopt;
      afterwards_.push_back(*scaling);
      return behindWeights(scaling->tensor, steps - 1);
    }
    const bool moves = (op->is(kReshape) || op->is(kBroadcast)) && keepsMatrices(*op);
    if (!moves && !isHarmlessCast(*op)) return std::nullopt;
    return movedBy(*op, behindWeights(op->operand(0), steps - 1));
  }

  static std::optional<ScoreParts> movedBy(const Operation& op, std::optional<ScoreParts> parts) {
    if (parts && op.is(kReshape)) parts->reshapeTo(batchIn(op.result()->type.shape));
    if (parts && op.is(kBroadcast)) parts->broadcastTo(op.result()->type.shape);
    return parts;
  }

  // What is reduced along its last axis to give `value`.
  const Value* reducedRows(const Value* value, ScalarOp combiner) const {
    const Operation* op = privateOp(value);
    const bool fits = op != nullptr && op->is(kReduce) && combinerOf(*op) == combiner &&
                      reducedAxes(*op) == Ints{value->type.rank() - 1};
    return fits ? op->operand(0) : nullptr;
  }

  const Value* beforeSpreading(const Value* value) const {
    const Operation* op = privateOp(value);
    return op != nullptr && op->is(kBroadcast) ? op->operand(0) : value;
  }

  // The x of `e * (1 / sum(e))`, where e is `exp(max(x - max(x), -64))`.
  const Value* softmaxOperand(const Operation& op) const {
    if (scalarOpOf(&op) != ScalarOp::Mul) return nullptr;
    const Operation* power = privateOp(op.operand(0), ScalarOp::Exp, 2);
    const Operation* inverse = privateOp(beforeSpreading(op.operand(1)), ScalarOp::Div);
    if (power == nullptr || inverse == nullptr || uniformNumber(inverse->operand(0)) != 1 ||
        reducedRows(inverse->operand(1), ScalarOp::Add) != power->result()) {
      return nullptr;
    }
    const Operation* clip = privateOp(power->operand(0), ScalarOp::Max);
    if (clip == nullptr || uniformNumber(clip->operand(1)) != AttentionSpec::kLeastExponent) {
      return nullptr;
    }
    const Operation* shift = privateOp(clip->operand(0), ScalarOp::Sub);
    if (shift == nullptr) return nullptr;
    const Value* scores = shift->operand(0);
    const Value* reduced = reducedRows(beforeSpreading(shift->operand(1)), ScalarOp::Max);
    return reduced == scores ? scores : nullptr;
  }

  // ---- From the scores to the query and the key

  std::optional<ScoreParts> behindScores(const Value* scores, int steps, size_t uses = 1) {
    const Operation* op = privateOp(scores, uses);
    if (op == nullptr || steps == 0 || scores->type.rank() < 2) return std::nullopt;
    if (op->is(kMatmul)) return factorsIn(*op);
    if (op->is(kBroadcast) || (op->is(kReshape) && keepsMatrices(*op)) || isHarmlessCast(*op)) {
      return movedBy(*op, behindScores(op->operand(0), steps - 1));
    }
    if (const std::optional<NumberScaling> scaling = NumberScaling::of(*op)) {
      std::optional<ScoreParts> parts = behindScores(scaling->tensor, steps - 1);
      if (!parts || !parts->masks.empty()) return std::nullopt;
      parts->scale = scaling->applyTo(parts->scale);
      return parts;
    }
    const std::optional<ScalarOp> scalarOp = scalarOpOf(op);
    Ints sides;
    if (scalarOp == ScalarOp::Add) sides = {0, 1};
    if (scalarOp == ScalarOp::Sub) sides = {0};
    if (scalarOp == ScalarOp::Select) sides = {2, 1};
    for (const int64_t side : sides) {
      std::optional<ScoreParts> parts = behindScores(op->operand(side), steps - 1);
      if (!parts) continue;
      scalarOp == ScalarOp::Select ? noteReplacing(*parts, *op, side)
                                   : noteAdding(*parts, *op, side);
      return parts;
    }
    return std::nullopt;
  }

  // In these two, the scores are the operand `side`.
  void noteAdding(ScoreParts& parts, const Operation& op, int64_t side) {
    Value* mask = op.operand(1 - side);
    // Paddle's `where` broadcasts its operands by adding zeros.
    if (uniformNumber(mask) == 0) return;
    const double sign = scalarOpOf(&op) == ScalarOp::Sub ? -1 : 1;
    std::optional<CausalMask> causal;
    if (const std::optional<Triangle> triangle = asTriangle(mask);
        triangle && triangle->below == 0) {
      causal = {triangle->diagonal, sign * triangle->above, true};
    }
    const Tensor terms = beforeBroadcasts(builder_(mask));
    parts.addMask({sign == 1 ? terms : terms * sign}, mask->type.shape, causal);
  }

  void noteReplacing(ScoreParts& parts, const Operation& select, int64_t side) {
    Value* fill = select.operand(3 - side);
    const double keeps = side == 1 ? 1 : 0;
    const std::optional<Triangle> triangle = asTriangle(select.operand(0));
    const std::optional<double> number = uniformNumber(fill);
    std::optional<CausalMask> causal;
    if (triangle && number && triangle->below == keeps && triangle->above != keeps) {
      causal = {triangle->diagonal, *number, false};
    }
    const Tensor condition = beforeBroadcasts(builder_(select.operand(0)));
    parts.addMask({side == 1 ? isEqual(condition, 0) : condition, beforeBroadcasts(builder_(fill))},
                  fill->type.shape, causal);
  }

  std::optional<ScoreParts> factorsIn(const Operation& matmul) {
    if (!typesOf(matmul).isUniform()) return std::nullopt;
    Tensor scale = scalar(builder_, isHalf(dtype_) ? DType::Float32 : dtype_, 1);
    const Tensor query = unscaled(matmul.operand(0), scale, kLongestChain);
    const Tensor key = moveAxis(unscaled(matmul.operand(1), scale, kLongestChain), -1, -2);
    if (query.dtype() != dtype_ || key.dtype() != dtype_) return std::nullopt;
    const Dims keyShape = withMatrix(batchIn(query.shape()), key.dim(-2), key.dim(-1));
    return ScoreParts{query, broadcastTo(key, keyShape), scale};
  }

  // Whether a factor may be applied after a sum as well as before it.
  static bool isModerate(const Value* number) {
    const double magnitude = std::abs(uniformNumber(number).value_or(0));
    return 0x1p-24 <= magnitude && magnitude <= 0x1p24;
  }

  // The query or the key without its factors, which go to `scale`, and in the type of the value.
  Tensor unscaled(Value* value, Tensor& scale, int steps) {
    const Operation* op = privateOp(value);
    if (op == nullptr || steps == 0) return builder_(value);
    Tensor inner = scale;
    Tensor result = builder_(value);
    if (const auto scaling = NumberScaling::of(*op); scaling && isModerate(scaling->number)) {
      inner = scaling->applyTo(inner);
      result = unscaled(scaling->tensor, inner, steps - 1);
    } else if (isHarmlessCast(*op)) {
      result = unscaled(op->operand(0), inner, steps - 1);
    } else if (op->find<IndexMap>() != nullptr) {
      const Tensor source = unscaled(op->operand(0), inner, steps - 1);
      if (source.value() != op->operand(0)) {
        result = builder_.create(op->name(), {source}, op->attributes);
      }
    }
    if (result.dtype() != dtype_) return builder_(value);
    scale = inner;
    return result;
  }

  Builder& builder_;
  const Operation& product_;
  DType dtype_;
  std::vector<NumberScaling> afterwards_;
};

// For a cast of the result of attention back to the 16-bit type of its operands.
std::optional<AttentionMatcher::Match> withoutWidening(Builder& builder, const Operation& cast) {
  const Operation* wide = definedBy(cast.operand(0), kAttention);
  const DType dtype = cast.result()->type.dtype;
  if (wide == nullptr || wide->result()->users().size() != 1 || !isHalf(dtype) ||
      wide->result()->type.dtype != DType::Float32 || &wide->block() != &cast.block()) {
    return std::nullopt;
  }
  Tensors operands = mapTo(wide->operands(), std::ref(builder));
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operation* op = operands[i].value()->definingOp();
    const bool isWidened = scalarOpOf(op) == ScalarOp::Cast && op->operand(0)->type.dtype == dtype;
    if (isWidened) operands[i] = builder(op->operand(0));
    if (!isWidened && i < 3) return std::nullopt;
  }
  const Tensor narrow = builder.create(kAttention, operands, wide->attributes);
  return AttentionMatcher::Match{narrow.value()->definingOp(), narrow};
}

}  // namespace

void recognizeAttention(Program& program, const OpPredicate& hasSchedule) {
  bool changed = false;
  forEachBlock(program, [&](Block& block) {
    for (Operation* op : block.snapshot()) {
      Builder builder(program, *op);
      std::optional<AttentionMatcher::Match> match;
      if (op->is(kMatmul)) match = AttentionMatcher(builder, *op).match();
      if (scalarOpOf(op) == ScalarOp::Cast) match = withoutWidening(builder, *op);
      if (!match || !hasSchedule(*match->attention)) continue;
      replaceOp(*op, {match->result.value()});
      changed = true;
    }
  });
  eliminateDeadCode(program);
  if (!changed) return;
  // Layers that shared a mask do so again.
  simplify(program);
  eliminateCommonSubexpressions(program);
  foldConstants(program);
}

}  // namespace pirc
