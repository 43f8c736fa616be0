#include "driver/cache_survey.h"

#include <ranges>

#include "ops/builtin.h"
#include "ops/cache.h"
#include "ops/contractions.h"
#include "ops/control_flow.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/state.h"
#include "support/text.h"

namespace pirc {
namespace {

// Whether some size of `next` is another function of that of `old`.
bool changesItsSize(const Type& old, const Type& next) {
  for (int64_t axis = 0; old.rank() == next.rank() && axis < old.rank(); ++axis) {
    const DimExpr before = old.shape[axis], after = next.shape[axis];
    if (before.constant() || after == before || after.kind() == DimExpr::Kind::Broadcast) continue;
    // A loop's rules may have put the sum in terms of another value's size.
    const auto isInAfter = [&](DimExpr size) { return after.dependsOn(size); };
    if (after.kind() == DimExpr::Kind::Add || std::ranges::any_of(before.symbols(), isInAfter)) {
      return true;
    }
  }
  return false;
}

// The op that stands between a value and a plain concat to the end of the old one.
const Operation* obstacleBehind(const Value* value) {
  const Operation* op = value->definingOp();
  if (op == nullptr || op->is(kReadStateOp)) return nullptr;
  if (op->is(prim::kConcat)) {
    const Operation* earlier = obstacleBehind(op->operand(0));
    return earlier != nullptr ? earlier : op;
  }
  if (op->is(kKernelOp)) {
    const Operation* inner = obstacleBehind(kernelBody(*op).back().operand(0));
    return inner != nullptr || op->operands().empty() ? inner : obstacleBehind(op->operand(0));
  }
  return prim::scalarOpOf(op) == ScalarOp::Copy ? obstacleBehind(op->operand(0)) : op;
}

// If the op is a kernel that only moves or converts all of a cache, the slice that reads it.
const Operation* cacheCopyIn(const Operation& op) {
  if (!op.is(kKernelOp)) return nullptr;
  const Value* value = kernelBody(op).back().operand(0);
  const Operation* reader = nullptr;
  while (const Operation* inner = value->definingOp()) {
    const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(inner);
    const bool moves = inner->find<IndexMap>() != nullptr || inner->is(prim::kGather);
    if (!moves && scalarOp != ScalarOp::Copy && scalarOp != ScalarOp::Cast) return nullptr;
    reader = inner;
    value = inner->operand(0);
  }
  if (reader == nullptr || !reader->is(prim::kSlice)) return nullptr;
  const Value* store = op.operand(operandPosition(op, value).value());
  if (!isCacheStore(store)) return nullptr;
  // After its loop, a cache is copied only once.
  const Operation* opening = definedBy(store, kOpenCacheOp);
  if (opening != nullptr && definedBy(opening->operand(0), kWhileOp) != nullptr) return nullptr;
  const DimExpr length = prim::SliceSpec::of(*reader).size;
  const auto isOfLength = [&](DimExpr symbol) {
    return op.result()->type.count().dependsOn(symbol);
  };
  return !length.constant() && std::ranges::all_of(length.symbols(), isOfLength) ? reader : nullptr;
}

bool isOnlyMultiplied(const Value& value) {
  return std::ranges::all_of(value.users(), [](const Operation* user) {
    if (isAlias(*user)) return isOnlyMultiplied(*user->result());
    return user->is(kKernelOp) && std::ranges::any_of(kernelBody(*user), prim::isContraction);
  });
}

class CacheSurveyor {
 public:
  CacheSurvey survey(const Program& program) {
    for (const StateSlot& slot : stateOf(program)) {
      if (slot.write == nullptr) continue;
      addCarried(*slot.read->result(), *slot.write, 0, true);
    }
    addBlock(program.body(), false);
    return result_;
  }

 private:
  void addBlock(const Block& block, bool isBranch) {
    for (const Operation& op : block) {
      // `multiplyCaches` leaves the packing in a branch that only many rows take.
      const Operation* reader = cacheCopyIn(op);
      if (reader != nullptr && !(isBranch && isOnlyMultiplied(*op.result()))) {
        addCopy("it needs the whole cache in another form", reader->location);
      }
      if (op.is(kCreateCacheOp)) addInPlace();
      if (!isControlFlow(op)) continue;
      for (const Block& inner : op.regions | std::views::join) {
        for (size_t i = 0; i < inner.arguments().size(); ++i) {
          addCarried(*inner.arguments()[i], inner.back(), i + 1, false);
        }
        addBlock(inner, op.is(kIfOp));
      }
    }
  }

  void addInPlace() {
    ++result_.growing;
    ++result_.inPlace;
  }

  void addCarried(const Value& old, const Operation& passing, size_t operand, bool isSlot) {
    const Value* next = passing.operand(operand);
    if (definedBy(next, kCloseCacheOp) != nullptr) {
      // A loop's store counts where it is created.
      if (isSlot) addInPlace();
    } else if (definedBy(next, kUnreadOp) == nullptr && changesItsSize(old.type, next->type)) {
      ++result_.growing;
      const Operation* obstacle = obstacleBehind(next);
      addCopy("the next value is not just the old one with more at its end",
              (obstacle != nullptr ? *obstacle : passing).location);
    }
  }

  void addCopy(const std::string& reason, const Location& place) {
    auto group = std::ranges::find(result_.copies, reason, &CacheCopies::reason);
    if (group == result_.copies.end()) group = result_.copies.insert(group, {reason});
    if (!contains(group->places, place)) group->places.push_back(place);
  }

  CacheSurvey result_;
};

}  // namespace

CacheSurvey surveyCaches(const Program& program) { return CacheSurveyor().survey(program); }

}  // namespace pirc
