#include <ranges>
#include <unordered_set>

#include "ops/blocks.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "passes/generic/caches.h"
#include "support/text.h"

namespace pirc {
namespace {

// Each row reads the cache again, so for more of them a packed copy pays.
constexpr int64_t kRowsWithoutPacking = 2;

// Whether the value is that of a slot or a loop.
bool isCarried(const Program& program, const Value* value) {
  return value->definingOp() != nullptr ? value->definingOp()->is(kReadStateOp)
                                        : !contains(program.inputs(), value);
}

bool isWidening(const Operation* op) {
  return prim::scalarOpOf(op) == ScalarOp::Cast &&
         prim::convertsExactly(op->operand(0)->type.dtype, op->result()->type.dtype);
}

// ---- Casts and transposes around the concat

// Of an op that undoes, after a concat, what was done to the carried value before it.
Value* concatBeforeCast(Builder& builder, const Operation& concat, const Operation& undoing) {
  const Operation* widening = concat.operand(0)->definingOp();
  const DType narrow = undoing.result()->type.dtype;
  if (prim::scalarOpOf(&undoing) != ScalarOp::Cast || !isWidening(widening) ||
      widening->operand(0)->type.dtype != narrow) {
    return nullptr;
  }
  bool losesNothing = true;
  const Tensors parts = mapTo(concat.operands(), [&](Value* part) {
    const Operation* source = part->definingOp();
    if (isWidening(source) && source->operand(0)->type.dtype == narrow) {
      return builder(source->operand(0));
    }
    losesNothing = false;
    return prim::cast(builder(part), narrow);
  });
  const Tensor joined = prim::concat(parts, prim::axisOf(concat));
  // Otherwise its other readers must see the new part unrounded.
  if (losesNothing) {
    concat.result()->replaceAllUsesWith(prim::cast(joined, concat.result()->type.dtype).value());
  }
  return joined.value();
}

Value* concatBeforeTranspose(Builder& builder, const Operation& concat, const Operation& undoing) {
  const Operation* first = definedBy(concat.operand(0), prim::kTranspose);
  if (first == nullptr || !undoing.is(prim::kTranspose)) return nullptr;
  const Ints there = prim::permutationOf(*first), back = prim::permutationOf(undoing);
  if (!std::ranges::is_sorted(mapTo(back, [&](int64_t axis) { return there[axis]; }))) {
    return nullptr;
  }
  Tensors parts = {builder(first->operand(0))};
  for (Value* part : concat.operands() | std::views::drop(1)) {
    parts.push_back(prim::transpose(builder(part), back));
  }
  const Tensor joined = prim::concat(parts, there[prim::axisOf(concat)]);
  concat.result()->replaceAllUsesWith(prim::transpose(joined, there).value());
  return joined.value();
}

Value* concatOfCarriedValue(Program& program, Operation& op) {
  Operation* concat = definedBy(op.operand(0), prim::kConcat);
  const Operation* first = concat != nullptr ? concat->operand(0)->definingOp() : nullptr;
  if (first == nullptr || first->operands().size() != 1 || !first->info().has(Trait::Pure) ||
      &concat->block() != &op.block() || !isCarried(program, first->operand(0))) {
    return nullptr;
  }
  Builder builder(program, *concat);
  Value* joined = concatBeforeCast(builder, *concat, op);
  return joined != nullptr ? joined : concatBeforeTranspose(builder, *concat, op);
}

// ---- Products with a cache

// A tensor that index maps and exact casts make of a concat that extends a carried value.
struct CacheView {
  Value* concat;
  std::vector<const Operation*> maps;  // from the last to the first

  static std::optional<CacheView> of(const Program& program, Value* value) {
    CacheView view = {value};
    while (const Operation* op = view.concat->definingOp()) {
      if (op->is(prim::kConcat)) {
        return isCarried(program, op->operand(0)) ? std::optional(view) : std::nullopt;
      }
      if (op->find<IndexMap>() != nullptr) {
        view.maps.push_back(op);
      } else if (!isWidening(op)) {
        break;
      }
      view.concat = op->operand(0);
    }
    return std::nullopt;
  }

  // The maps again, on the cache's own element type.
  Tensor build(Builder& builder) const {
    Tensor tensor = builder(concat);
    for (const Operation* map : std::views::reverse(maps)) {
      tensor = builder.create(map->name(), {tensor}, map->attributes);
    }
    return tensor;
  }
};

Tensor withUnitAxis(Tensor x, int64_t fromEnd) {
  Dims shape = x.shape();
  shape.insert(shape.end() - fromEnd, 1);
  return prim::reshape(x, shape);
}

// The casts come after the broadcasts, where fusion does not store them.
Tensor sumOfProducts(Tensor left, Tensor right, const Type& result) {
  Dims terms = left.shape();
  terms.push_back(right.dim(-1));
  const auto spread = [&](Tensor x) {
    return prim::cast(prim::broadcastTo(x, terms), result.dtype);
  };
  const Tensor products =
      prim::apply(ScalarOp::Mul, {spread(withUnitAxis(left, 0)), spread(withUnitAxis(right, 2))});
  return prim::reshape(prim::reduce(products, ScalarOp::Add, {products.rank() - 2}), result.shape);
}

void multiplyInPlace(Program& program, const Target& target, Operation& op) {
  const std::optional<CacheView> cache = CacheView::of(program, op.operand(1));
  const Type result = op.result()->type;
  if (!cache || isHalf(result.dtype) || result.rank() == kMaxRank) return;
  Builder builder(program, op);
  const prim::Factors factors = prim::factorsOf(op, builder);
  // Those that meet one matrix of the right factor.
  const auto rowAxes = factors.right.rank() == 2 ? result.rank() - 1 : 1;
  const DimExpr rows = product(std::span(result.shape).last(rowAxes + 1).first(rowAxes));
  const auto unpacked = [&] {
    return Tensors{sumOfProducts(factors.left, cache->build(builder), result)};
  };
  const auto packed = [&] {
    prim::Factors inside = factors;
    inside.right = prim::cast(cache->build(builder), factors.right.dtype());
    return Tensors{prim::matmul(inside)};
  };
  if (rows.range().max <= kRowsWithoutPacking) {
    replaceOp(op, {unpacked().front().value()});
  } else if (rows.range().min <= kRowsWithoutPacking && target.isCpu()) {
    // One program reads the prompt and takes the steps. A GPU would be waited for at the branch.
    const Tensor hasFew =
        prim::isAtMost(prim::sizeAs(builder, DType::Int64, rows), kRowsWithoutPacking);
    replaceOp(op, {branch(hasFew, unpacked, packed).front().value()});
  }
}

}  // namespace

void exposeCaches(Program& program) {
  rewriteEverywhere(program, {std::bind_front(concatOfCarriedValue, std::ref(program))});
}

void multiplyCaches(Program& program, const Target& target) {
  // All are listed first, since a product may become a branch that holds another.
  std::unordered_set<const Operation*> products;
  walk(program.body(), [&](const Operation& op) {
    if (op.is(prim::kMatmul)) products.insert(&op);
  });
  forEachBlock(program, [&](Block& block) {
    for (Operation* op : block.snapshot()) {
      if (products.erase(op) > 0) multiplyInPlace(program, target, *op);
    }
  });
  eraseDeadOps(program.body());
}

}  // namespace pirc
