#include "passes/generic/copies.h"

#include <unordered_set>

#include "analysis/known_sizes.h"
#include "ir/rewriter.h"
#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/call.h"
#include "ops/control_flow.h"
#include "ops/external.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc {
namespace {

// `inLoop` tells a yield that starts with a condition.
bool needsCopy(const Program& program, const Operation& op, size_t index, bool inLoop) {
  const Value* value = op.operand(index);
  if (definedBy(value, kCloseCacheOp) != nullptr || definedBy(value, kUnreadOp) != nullptr ||
      isAppend(op)) {
    return false;
  }
  // Memory for a size from data is found only when that size is sure to be known.
  const auto isLate = [&](const Value* whole) {
    return !KnownSizes(program.shapes).hasAll(whole->type.shape);
  };
  if (op.is(kOutputOp)) {
    return !canBePlaced(value) || std::ranges::count(op.operands(), value) > 1 || isLate(value);
  }
  if (op.is(prim::kConcat)) {
    return !canBePlaced(value) || definedBy(value, prim::kCall) != nullptr ||
           isExternal(*value->definingOp()) || value->users().size() > 1 ||
           &value->definingOp()->block() != &op.block() || isLate(op.result());
  }
  if (op.is(prim::kCall) || isExternal(op)) {
    return !isStoredAs(value->type, sequence(0, value->type.rank()));
  }
  if (prim::isUpdate(op)) return index == 0;
  if (op.is(kWriteStateOp)) return true;
  if (op.is(kYieldOp)) return index > 0 || !inLoop;
  return op.is(kWhileOp) && index > 0;
}

// So that a value's other readers come first, and the write can take it over.
void sinkStateWrites(Program& program) {
  for (const StateSlot& slot : stateOf(program)) {
    if (slot.write == nullptr) continue;
    ValueMap sameOperands;
    program.body().clone(*slot.write, sameOperands, &program.body().back());
    slot.write->erase();
  }
}

bool isPlainCopy(const Operation& op) {
  if (!op.is(kKernelOp) || op.operands().size() != 1) return false;
  const Block& body = kernelBody(op);
  const Operation* root = body.back().operand(0)->definingOp();
  return prim::scalarOpOf(root) == ScalarOp::Copy && root->operand(0) == body.arguments()[0] &&
         isStoredAs(op.operand(0)->type, op.result()->type.axisOrder());
}

}  // namespace

bool isWeight(const Operation& op) { return op.is(prim::kConstant) || op.is(kParameterOp); }

bool canBePlaced(const Value* value) {
  const Operation* op = value->definingOp();
  return op != nullptr && !isWeight(*op) && !isControlFlow(*op) && !prim::isUpdate(*op) &&
         (!op->is(prim::kCall) || prim::isLibraryCall(*op)) && !op->is(kReadStateOp) &&
         !op->is(prim::kGenerator);
}

void addCopies(Program& program, Block& block) {
  if (&block == &program.body()) sinkStateWrites(program);
  const bool inLoop = block.back().is(kYieldOp) && !block.arguments().empty();
  for (Operation* op : block.snapshot()) {
    Builder builder(program, *op);
    const bool keepsLayout = op->is(prim::kConcat) || prim::isUpdate(*op);
    for (size_t i = op->operands().size(); i-- > 0;) {
      if (!needsCopy(program, *op, i, inLoop)) continue;
      const Ints order = keepsLayout ? op->result()->type.layout : Ints();
      op->setOperand(i, copyAs(builder(op->operand(i)), order).value());
    }
  }
}

void dropLastCopies(Program& program, Block& block) {
  std::unordered_set<const Value*> owned;
  if (&block != &program.body()) owned.insert(block.arguments().begin(), block.arguments().end());
  // State that the run does not replace must outlast it.
  std::unordered_set<const Operation*> lasting;
  for (const StateSlot& slot :
       &block == &program.body() ? stateOf(program) : std::vector<StateSlot>()) {
    if (slot.write == nullptr) lasting.insert(slot.read);
  }
  std::unordered_set<const Operation*> pastReaders;
  for (Operation* op : block.snapshot()) {
    if (op->is(kKernelOp) || op->is(prim::kCall) || op->is(prim::kSize) || isExternal(*op)) {
      pastReaders.insert(op);
    }
    const auto isPast = [&](const Operation* user) { return pastReaders.contains(user); };
    const auto places = [](const Operation* user) {
      return user->is(prim::kConcat) || user->is(kOutputOp) || isAlias(*user);
    };
    if (isPlainCopy(*op) && owned.contains(op->operand(0)) &&
        std::ranges::all_of(op->operand(0)->users(), isPast) &&
        std::ranges::none_of(op->result()->users(), places)) {
      replaceOp(*op, {op->operand(0)});
    } else if (!isWeight(*op) && !isAlias(*op) && !lasting.contains(op)) {
      owned.insert(op->results().begin(), op->results().end());
    }
  }
}

}  // namespace pirc
