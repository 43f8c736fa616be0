#include "ops/prim/attention.h"

#include <limits>

#include "ops/composite.h"
#include "ops/prim/define.h"
#include "support/text.h"

namespace pirc::prim {
namespace {

void requireAttentionSizes(const Attention& op, const ShapeRules& rules) {
  const Dims& key = op.key->type.shape;
  const Dims& value = op.value->type.shape;
  rules.unify({op.depth}, {key[3]}, "the depths of the query and the key");
  rules.unify({key[1], key[2]}, {value[1], value[2]},
              "the heads and tokens of the key and the value");
  rules.require(equal(op.heads, op.groupSize * op.keyHeads), [&] {
    return fmt::format("{} heads cannot share {} key heads evenly", op.heads.str(),
                       op.keyHeads.str());
  });
}

Tensor hideLaterKeys(Tensor scores, const Attention& op) {
  Builder& builder = scores.builder();
  const Tensor query = iotaAlong(builder, op.queries, 2, 4);
  const Tensor lastSeen = query + sizeAs(builder, DType::Int64, op.diagonal());
  const Tensor hidden = isLess(lastSeen, iota(builder, op.keys));
  if (op.causal->adds) return select(hidden, scores + op.causal->fill, scores);
  return select(hidden, op.causal->fill, scores);
}

Tensor clippedSoftmax(Tensor scores) {
  const Tensor shifted = scores - reduce(scores, ScalarOp::Max, {-1});
  const Tensor terms = exp(atLeast(shifted, AttentionSpec::kLeastExponent));
  return terms * (1 / reduce(terms, ScalarOp::Add, {-1}));
}

// Along the last axis. A row that is all minus infinity gives zeros.
Tensor maskedSoftmax(Tensor scores) {
  const double lowest = scores.dtype() == DType::Float64 ? std::numeric_limits<double>::lowest()
                                                         : std::numeric_limits<float>::lowest();
  const Tensor terms = exp(scores - atLeast(reduce(scores, ScalarOp::Max, {-1}), lowest));
  return terms * (1 / atLeast(reduce(terms, ScalarOp::Add, {-1}), 1));
}

Tensor decomposeAttention(const Operation& operation, Builder& builder) {
  const Attention op(operation);
  requireAttentionSizes(op, builder.rules());
  const DType stored = op.query->type.dtype;
  const auto wide = [&](Value* operand) {
    return cast(builder(operand), isHalf(stored) ? DType::Float32 : stored);
  };
  const auto forEachBatch = [&](Value* operand) {
    const Tensor x = wide(operand);
    return broadcastTo(x, {op.batch, x.dim(1), x.dim(2), x.dim(3)});
  };
  // The heads that share a key head are further rows of one matrix.
  const auto byKeyHead = [&](Tensor x) {
    return reshape(x, {op.batch, op.keyHeads, op.groupSize * op.queries, x.dim(3)});
  };
  const auto byHead = [&](Tensor x) {
    return reshape(x, {op.batch, op.heads, op.queries, x.dim(3)});
  };

  const Tensor query = byKeyHead(wide(op.query));
  Tensor scores = byHead(matmul(query, moveAxis(forEachBatch(op.key), 3, 2)));
  scores = scores * wide(op.scale);
  for (const auto& [condition, values] : op.masks) {
    const Tensor spread = broadcastTo(wide(values), scores.shape());
    scores = condition == nullptr
                 ? scores + spread
                 : select(broadcastTo(builder(condition), scores.shape()), spread, scores);
  }
  if (op.causal) scores = hideLaterKeys(scores, op);
  const Tensor weights = byKeyHead(op.clips ? clippedSoftmax(scores) : maskedSoftmax(scores));
  return cast(byHead(matmul(weights, forEachBatch(op.value))), stored);
}

// Those of the two products, for the keys that each query sees.
DimExpr attentionFlops(const Operation& operation) {
  const Attention op(operation);
  DimExpr twicePairs = 2 * op.queries * op.keys;
  if (op.causal) {
    // The rows that see some keys and not all form a trapezium.
    const auto rowsBefore = [&](DimExpr seen) {
      return min(max(seen - op.diagonal() - 1, 0), op.queries);
    };
    const DimExpr first = rowsBefore(1), end = max(rowsBefore(op.keys), first);
    twicePairs =
        (end - first) * (first + end + 1 + 2 * op.diagonal()) + 2 * (op.queries - end) * op.keys;
  }
  return op.batch * op.heads * twicePairs * (op.depth + op.valueDepth);
}

}  // namespace

AttentionSpec AttentionSpec::of(const Operation& op) {
  const auto flag = [&](std::string_view name) {
    return op.findAttr(name) != nullptr && op.attr(name).asBool();
  };
  AttentionSpec spec = {.clips = flag("clips"), .roundsFactors = flag("rounds_factors")};
  if (!op.attr("causal").asBool()) {
    for (const char* name : {"diagonal", "fill", "adds_fill"}) {
      if (op.findAttr(name) != nullptr) fail("{} needs causal = true", name);
    }
    return spec;
  }
  spec.causal = CausalMask{.adds = flag("adds_fill")};
  if (const Attribute* given = op.findAttr("diagonal")) spec.causal->diagonal = given->asDim();
  if (const Attribute* given = op.findAttr("fill")) spec.causal->fill = given->asReal();
  return spec;
}

Attributes AttentionSpec::attributes() const {
  Attributes all = {{"causal", causal.has_value()}};
  if (clips) all.emplace("clips", true);
  if (roundsFactors) all.emplace("rounds_factors", true);
  if (!causal) return all;
  if (causal->diagonal) all.emplace("diagonal", *causal->diagonal);
  if (causal->fill != CausalMask().fill) all.emplace("fill", causal->fill);
  if (causal->adds) all.emplace("adds_fill", true);
  return all;
}

Attention::Attention(const Operation& op)
    : AttentionSpec(of(op)),
      query(op.operand(0)),
      key(op.operand(1)),
      value(op.operand(2)),
      scale(op.operand(3)) {
  constexpr size_t kFirstMask = 4;
  if (op.operands().size() < kFirstMask) {
    fail("takes a query, a key, a value, a scale and perhaps masks, but has {}",
         counted(op.operands().size(), "operand"));
  }
  if (!isFloat(query->type.dtype)) fail("attention is not defined on {}", query->type.str());
  const auto expectScoreType = [&](const Type& type) {
    const bool isWidened = isHalf(query->type.dtype) && type.dtype == DType::Float32;
    if (!isWidened) expectSameDType(query->type, type);
  };
  expectScoreType(scale->type);
  for (size_t i = kFirstMask; i < op.operands().size(); ++i) {
    Value* condition = op.operand(i)->type.dtype == DType::Bool ? op.operand(i++) : nullptr;
    if (op.operand(i) == nullptr) fail("a bool mask must be followed by what replaces the scores");
    expectScoreType(op.operand(i)->type);
    masks.push_back({condition, op.operand(i)});
  }
  for (const Value* operand : {query, key, value}) {
    expectSameDType(query->type, operand->type);
    if (operand->type.rank() == 4) continue;
    fail("the query, key and value must have rank 4, but one is {}", operand->type.str());
  }
  if (scale->type.rank() != 0) fail("the scale must have rank 0, but is {}", scale->type.str());

  batch = query->type.shape[0];
  heads = query->type.shape[1];
  queries = query->type.shape[2];
  depth = query->type.shape[3];
  keyHeads = key->type.shape[1];
  keys = key->type.shape[2];
  valueDepth = value->type.shape[3];
  groupSize = heads == keyHeads ? 1 : floorDiv(heads, max(keyHeads, 1));
}

void defineAttention(OpRegistry& registry) {
  defineComposite(registry, kAttention, decomposeAttention, {attentionFlops})
      .attach(AttributeNames("causal", "diagonal", "fill", "adds_fill", "clips", "rounds_factors"));
}

Tensor attention(Tensor query, Tensor key, Tensor value, Tensor scale, const Tensors& masks,
                 const AttentionSpec& spec) {
  Tensors operands = {query, key, value, scale};
  operands.insert(operands.end(), masks.begin(), masks.end());
  return query.builder().create(kAttention, operands, spec.attributes());
}

}  // namespace pirc::prim
