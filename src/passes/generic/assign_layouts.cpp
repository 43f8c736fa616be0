#include "ops/blocks.h"
#include "ops/cache.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/external.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

int64_t positionIn(const Ints& order, int64_t axis) {
  return std::ranges::find(order, axis) - order.begin();
}

// Each group of axes goes where the innermost of its sources was. If the groups were whole in
// memory, the reshape then moves nothing.
Ints reshapedOrder(const Type& from, const Dims& to) {
  std::vector<prim::ReshapeGroup> groups = prim::reshapeGroups(from.shape, to);
  const Ints before = from.axisOrder();
  std::ranges::stable_sort(groups, {}, [&](const prim::ReshapeGroup& group) {
    int64_t innermost = 0;
    for (const int64_t axis : group.from) innermost = std::max(innermost, positionIn(before, axis));
    return innermost;
  });
  Ints order;
  for (const prim::ReshapeGroup& group : groups) {
    order.insert(order.end(), group.to.begin(), group.to.end());
  }
  if (std::ranges::is_sorted(order)) return {};
  for (int64_t axis = std::ssize(to) - 1; axis >= 0; --axis) {
    if (!contains(order, axis)) order.insert(order.begin(), axis);
  }
  return order;
}

// The order that makes a transpose after it move nothing, or else that of its first operand.
Ints compositeOrder(const Operation& op) {
  const Type& first = op.operand(0)->type;
  const int64_t rank = op.result()->type.rank();
  const Operation* user = op.result()->soleUser();
  if (user != nullptr && user->is(prim::kTranspose) &&
      prim::permutationOf(*user).back() == rank - 1) {
    return prim::permutationOf(*user);
  }
  return first.rank() == rank ? first.layout : Ints();
}

// Empty for row-major.
Ints chooseOrder(const Operation& op) {
  const Type& type = op.result()->type;
  if (prim::isConvolution(op) || op.is(prim::kWindowReduce)) {
    return channelsLast(type.rank());
  }
  if (op.operands().empty() || prim::isContraction(op) || op.is(prim::kCall) || isExternal(op)) {
    return {};
  }
  if (isCacheOp(op) || isAppend(op)) return {};
  const Type& first = op.operand(0)->type;
  if (isComposite(op)) return compositeOrder(op);
  if (op.is(prim::kReshape)) return reshapedOrder(first, type.shape);
  if (op.is(prim::kTranspose)) {
    const Ints source = prim::permutationOf(op);
    return mapTo(first.axisOrder(), [&](int64_t axis) { return positionIn(source, axis); });
  }
  // Row-major is only the default, so any other order wins.
  for (const Value* operand : op.operands()) {
    const Type& other = operand->type;
    if (other.rank() == type.rank() && !other.layout.empty()) return other.layout;
  }
  return {};
}

// Whether a reshape makes the rows that a reduction reads out of pieces that lie apart, as where
// neighbouring pixels are joined before a norm.
bool joinsRowsFromPieces(const Operation& op) {
  constexpr int64_t kShortestPiece = 8;
  const Type& to = op.result()->type;
  const auto reducesRows = [&](const Operation* user) {
    return user->is(prim::kReduce) && contains(prim::reducedAxes(*user), to.rank() - 1);
  };
  if (!op.is(prim::kReshape) || !to.layout.empty() ||
      std::ranges::none_of(op.result()->users(), reducesRows)) {
    return false;
  }
  const Type& from = op.operand(0)->type;
  const std::vector<prim::ReshapeGroup> groups = prim::reshapeGroups(from.shape, to.shape);
  if (groups.empty() || groups.back().from.size() < 2) return false;
  const Ints& pieces = groups.back().from;
  const Ints order = significantOrder(from);
  return order.back() == pieces.back() && from.shape[order.back()].range().min >= kShortestPiece &&
         std::ranges::search(order, pieces).empty();
}

// What enters or leaves a branch or a loop is row-major.
void assignWithin(Program& program, Block& block) {
  for (Operation* op : block.snapshot()) {
    if (op->results().size() != 1 || !op->result()->type.isTensor() || !op->regions.empty()) {
      continue;
    }
    if (prim::scalarOpOf(op) != ScalarOp::Copy) {
      setLayout(*op->result(), chooseOrder(*op));
      if (joinsRowsFromPieces(*op)) {
        Builder builder(program, *op);
        op->setOperand(0, copyAs(builder(op->operand(0)), {}).value());
      }
    } else if (isStoredAs(op->operand(0)->type, op->result()->type.axisOrder())) {
      replaceOp(*op, {op->operand(0)});
    }
  }
}

}  // namespace

void assignLayouts(Program& program) {
  forEachBlock(program, std::bind_front(assignWithin, std::ref(program)));
  Operation& outputs = program.body().back();
  Builder builder(program, outputs);
  for (size_t i = 0; i < outputs.operands().size(); ++i) {
    const Tensor output = builder(outputs.operand(i));
    const Ints rowMajor = sequence(0, output.rank());
    if (!isStoredAs(output.type(), rowMajor)) {
      outputs.setOperand(i, copyAs(output, rowMajor).value());
    }
  }
}

}  // namespace pirc
