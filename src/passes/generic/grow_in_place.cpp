#include "analysis/growth.h"
#include "ir/rewriter.h"
#include "ops/blocks.h"
#include "ops/cache.h"
#include "ops/control_flow.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "passes/generic/caches.h"
#include "support/text.h"

namespace pirc {
namespace {

// Where a yield or a loop has the operand that goes with a result of `controlFlow`.
size_t operandIndex(const Operation& op, const Operation& controlFlow, size_t result) {
  return op.operands().size() - controlFlow.results().size() + result;
}

// The axes along which `next` may be `old` with more at its end.
Ints changingAxes(const Type& old, const Type& next) {
  Ints axes = sequence(0, old.rank() == next.rank() ? old.rank() : 0);
  std::erase_if(axes, [&](int64_t axis) {
    return old.shape[axis].constant() || old.shape[axis] == next.shape[axis];
  });
  return axes;
}

Operation& opAfter(const Operation& op) {
  Block& block = op.block();
  return *std::next(
      std::ranges::find_if(block, [&](const Operation& each) { return &each == &op; }));
}

// Moves one cache, in all the blocks that extend it, into a store.
class CacheRewriter {
 public:
  CacheRewriter(Program& program, int64_t axis) : program_(program), axis_(axis) {
    const std::string name = program.shapes.freshName("C");
    capacity_ = program.shapes.declareOpaque(SymbolOrigin::Data, "the capacity " + name, name);
  }

  void rewriteSlot(const StateSlot& slot, const Growth& growth) {
    passOn(*slot.write, 0, extend(open(growth.start, opAfter(*slot.read)), growth));
  }

  // The initial value is the first thing to be appended.
  void rewriteLoopValue(const GrowthStep& loop) {
    Operation& op = *loop.value->definingOp();
    Builder builder(program_, op);
    const Tensor initial = builder(forwardedOperands(op, op)[resultIndex(loop.value)]);
    const Tensor empty = createCache(builder, initial.type(), axis_, capacity_);
    extendInside(loop, appendToCache(empty, axis_, 0, {initial}).value());
  }

 private:
  // Each reader gets a slice of its own, since fusion stores what one block computes for another.
  void redirectReaders(Value* value, Value* store) {
    for (Operation* user : std::vector(value->users())) {
      if (user->is(kOpenCacheOp) || !contains(user->operands(), value)) continue;
      Builder builder(program_, *user);
      Value* contents = readCache(builder(store), axis_, value->type.shape[axis_]).value();
      for (size_t i = 0; i < user->operands().size(); ++i) {
        if (user->operand(i) == value) user->setOperand(i, contents);
      }
    }
  }

  Value* open(Value* value, Operation& next) {
    Builder builder(program_, next);
    Value* store = openCache(builder(value), axis_, capacity_).value();
    redirectReaders(value, store);
    return store;
  }

  void passOn(Operation& op, size_t operand, Value* store) {
    Builder builder(program_, op);
    const DimExpr size = op.operand(operand)->type.shape[axis_];
    op.setOperand(operand, closeCache(builder(store), axis_, size).value());
  }

  // `store` holds the start, and the result holds the last step.
  Value* extend(Value* store, const Growth& growth) {
    for (const GrowthStep& step : growth.steps) {
      Operation& op = *step.value->definingOp();
      store = op.is(prim::kConcat) ? append(op, store) : extendInside(step, store);
    }
    return store;
  }

  Value* append(Operation& concat, Value* store) {
    Builder builder(program_, concat);
    const Tensors parts = mapTo(std::span(concat.operands()).subspan(1), std::ref(builder));
    const DimExpr used = concat.operand(0)->type.shape[axis_];
    store = appendToCache(builder(store), axis_, used, parts).value();
    redirectReaders(concat.result(), store);
    concat.erase();
    return store;
  }

  Value* extendInside(const GrowthStep& step, Value* store) {
    Operation& op = *step.value->definingOp();
    const size_t index = resultIndex(step.value);
    if (op.is(kWhileOp)) passOn(op, operandIndex(op, op, index), store);
    auto growth = step.inside.begin();
    for (Block* block : blocksOf(op)) {
      Value* inner = op.is(kWhileOp) ? open(growth->start, *block->begin()) : store;
      passOn(block->back(), operandIndex(block->back(), op, index), extend(inner, *growth++));
    }
    return open(step.value, opAfter(op));
  }

  Program& program_;
  int64_t axis_;
  DimExpr capacity_;
};

// Outer loops come first, so that a cache keeps one store through the inner ones.
void rewriteLoops(Program& program, Block& block) {
  std::vector<Operation*> ops = block.snapshot();
  std::erase_if(ops, [](const Operation* op) { return !isControlFlow(*op); });
  for (Operation* op : ops) {
    for (Block* inner : blocksOf(*op)) {
      for (size_t i = 0; i < inner->arguments().size(); ++i) {
        const Type next = forwardedOperands(inner->back(), *op)[i]->type;
        for (const int64_t axis : changingAxes(inner->arguments()[i]->type, next)) {
          const std::optional<GrowthStep> loop = stepByLoop(op->result(i), axis);
          if (loop) CacheRewriter(program, axis).rewriteLoopValue(*loop);
        }
      }
      rewriteLoops(program, *inner);
    }
  }
}

}  // namespace

void growInPlace(Program& program) {
  for (const StateSlot& slot : stateOf(program)) {
    if (slot.write == nullptr) continue;
    const Value* old = slot.read->result();
    for (const int64_t axis : changingAxes(old->type, slot.write->operand(0)->type)) {
      const Growth growth = traceGrowth(slot.write->operand(0), program.body(), axis);
      if (growth.start == old) CacheRewriter(program, axis).rewriteSlot(slot, growth);
    }
  }
  rewriteLoops(program, program.body());
  eraseDeadOps(program.body());
}

}  // namespace pirc
