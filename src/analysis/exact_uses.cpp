#include "analysis/exact_uses.h"

#include <algorithm>

#include <ranges>

#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/prim.h"

namespace pirc {
namespace {

bool isComputedFrom(const Value* value, const Value* source, int steps) {
  if (value == source) return true;
  const Operation* op = value->definingOp();
  return steps > 0 && prim::scalarOpOf(op) &&
         std::ranges::any_of(op->operands(), [&](const Value* operand) {
           return isComputedFrom(operand, source, steps - 1);
         });
}

// Whether the comparison only chooses a piece of a function of `input`, as that of leaky_relu does.
bool choosesPiece(const Operation& comparison, const Value* input) {
  constexpr int kLongestPiece = 6;
  return std::ranges::all_of(comparison.result()->users(), [&](const Operation* user) {
    return prim::scalarOpOf(user) == ScalarOp::Select &&
           (isComputedFrom(user->operand(1), input, kLongestPiece) ||
            isComputedFrom(user->operand(2), input, kLongestPiece));
  });
}

bool keepsWholeNumbersExact(const Operation& op) {
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  return scalarOp ? infoOf(*scalarOp).unary == nullptr && scalarOp != ScalarOp::Quantize
                  : !prim::isContraction(op) && !isComposite(op);
}

bool isFixed(const Value* value) {
  const Operation* op = value->definingOp();
  if (op == nullptr) return false;
  const bool passesOn = op->find<IndexMap>() != nullptr || prim::scalarOpOf(op) == ScalarOp::Cast;
  return passesOn ? isFixed(op->operand(0)) : op->operands().empty();
}

}  // namespace

bool jumpsIn(const Operation& op, size_t operand) {
  const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op);
  if (!scalarOp || !isFloat(op.operand(operand)->type.dtype)) return false;
  switch (*scalarOp) {
    case ScalarOp::Floor:
    case ScalarOp::RoundEven:
    case ScalarOp::Quantize:
    case ScalarOp::Fmod: return true;
    case ScalarOp::Cast: return !isFloat(op.result()->type.dtype);
    case ScalarOp::Div: return operand == 1;
    default: return infoOf(*scalarOp).givesBool && !choosesPiece(op, op.operand(operand));
  }
}

bool jumpsUnlessQuantizing(const Operation& op, size_t operand) {
  return jumpsIn(op, operand) && prim::scalarOpOf(&op) != ScalarOp::Quantize;
}

bool jumpsAtThreshold(const Operation& op, size_t operand) {
  if (!jumpsUnlessQuantizing(op, operand)) return false;
  const ScalarOp scalarOp = *prim::scalarOpOf(&op);
  if (infoOf(scalarOp).givesBool) return isFixed(op.operand(1 - operand));
  return scalarOp != ScalarOp::Div && scalarOp != ScalarOp::RoundEven;
}

ExactValues valuesNeededExactly(const Block& block, bool (*jumps)(const Operation&, size_t)) {
  std::vector<const Operation*> ops;
  walk(block, [&](const Operation& op) { ops.push_back(&op); });
  ExactValues needed;
  for (const Operation* op : std::views::reverse(ops)) {
    const bool passesOn =
        keepsWholeNumbersExact(*op) && std::ranges::any_of(op->results(), [&](const Value* result) {
          return needed.contains(result);
        });
    for (size_t i = 0; i < op->operands().size(); ++i) {
      if (passesOn || jumps(*op, i)) needed.insert(op->operand(i));
    }
  }
  return needed;
}

std::vector<Location> contractionsAtThresholds(const Block& block) {
  const ExactValues exact = valuesNeededExactly(block, jumpsAtThreshold);
  std::vector<Location> locations;
  walk(block, [&](const Operation& op) {
    if (prim::isContraction(op) && exact.contains(op.result())) locations.push_back(op.location);
  });
  return locations;
}

}  // namespace pirc
