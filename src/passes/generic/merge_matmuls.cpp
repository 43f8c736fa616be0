#include <algorithm>
#include <utility>

#include "ops/blocks.h"
#include "ops/composite.h"
#include "ops/contractions.h"
#include "ops/prim.h"
#include "ops/prim/groups.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

using namespace prim;

// The constant behind `value`, if it varies along the last axis at most.
Value* columnConstant(Value* value) {
  const Operation* spread = definedBy(value, kBroadcast);
  Value* source = spread != nullptr ? spread->operand(0) : value;
  const Dims& shape = source->type.shape;
  const bool fits = source->type.count() == (shape.empty() ? 1 : shape.back());
  return fits && definedBy(source, kConstant) != nullptr ? source : nullptr;
}

// Grouped weights are packed already, so they can be joined only at the end of a panel.
bool hasJoinableWeights(const Operation& op) {
  const bool fits = op.is(kGroupedMatmul)
                        ? mod(op.result()->type.shape.back(), panelWidthOf(op)) == 0
                        : op.is(kMatmul) && op.operand(1)->type.rank() == 2;
  return fits && std::ranges::all_of(std::span(op.operands()).subspan(1), [](const Value* weights) {
           return definedBy(weights, kConstant) != nullptr;
         });
}

// A product with a constant matrix, and the constant scales and biases of its columns.
struct Projection {
  // An elementwise op, and which of its operands is the constant.
  struct Step {
    const Operation* op = nullptr;
    size_t side = 0;
  };

  const Operation* matmul;
  Step scale, bias;
  // The last of those ops.
  Operation* end;

  static std::optional<Projection> of(Operation& op) {
    if (!hasJoinableWeights(op)) return std::nullopt;
    Projection projection = {.matmul = &op, .end = &op};
    for (const Value* value = op.result(); value->users().size() == 1;) {
      Operation* user = value->users()[0];
      if (&user->block() != &op.block()) break;
      if (user->is(kReshape)) {
        const Dims& shape = user->result()->type.shape;
        if (shape.empty() || shape.back() != projection.columns()) break;
      } else if (!projection.absorb(*user, user->operand(0) == value ? 1 : 0)) {
        break;
      }
      value = user->result();
    }
    return projection;
  }

  bool absorb(Operation& op, size_t side) {
    const bool scales = scalarOpOf(&op) == ScalarOp::Mul && scale.op == nullptr;
    if (bias.op != nullptr || (!scales && scalarOpOf(&op) != ScalarOp::Add) ||
        columnConstant(op.operand(side)) == nullptr) {
      return false;
    }
    (scales ? scale : bias) = {&op, side};
    end = &op;
    return true;
  }

  DimExpr columns() const { return matmul->result()->type.shape.back(); }

  bool canJoin(const Projection& other) const {
    const Operation &own = *matmul, &second = *other.matmul;
    if (own.name() != second.name() || own.operand(0) != second.operand(0) ||
        own.operands().back()->type.dtype != second.operands().back()->type.dtype) {
      return false;
    }
    if (own.is(kMatmul)) return own.attributes == second.attributes;
    return GroupFormat::of(own) == GroupFormat::of(second) &&
           panelWidthOf(own) == panelWidthOf(second);
  }
};

// Whether the users lose nothing if the value is a slice of a wider one. They would if they were
// its epilogue, or if they needed it copied.
bool isAsGoodSliced(const Value* value) {
  const auto isElementwise = [](const Operation* op) { return scalarOpOf(op).has_value(); };
  if (std::ranges::all_of(value->users(), isElementwise)) return false;
  return std::ranges::all_of(value->users(), [&](const Operation* user) {
    if (&user->block() != &value->definingOp()->block()) return false;
    if (user->is(kSlice) || user->is(kReduce) || isComposite(*user) || isElementwise(user)) {
      return true;
    }
    return user->find<IndexMap>() != nullptr && isAsGoodSliced(user->result());
  });
}

// Defines a constant where all of the block can use it.
void hoistConstant(Block& block, Operation& constant) {
  if (&constant.block() != &block) return;
  ValueMap mapping;
  replaceOp(constant, block.clone(constant, mapping, &*block.begin()).results());
}

void mergeProjections(Program& program, Operation& first, const std::vector<Projection>& group) {
  Builder builder(program, first);
  Block& block = first.block();
  // A constant that two members share is moved twice, so none is held before all have moved.
  const auto joined = [&](const std::function<Value*(const Projection&)>& constantOf,
                          const std::function<Tensor(Value*, const Projection&)>& part,
                          int64_t axis = -1) {
    for (const Projection& each : group) {
      if (Value* constant = constantOf(each)) hoistConstant(block, *constant->definingOp());
    }
    return concat(
        mapTo(group, [&](const Projection& each) { return part(constantOf(each), each); }), axis);
  };
  const auto joinedOperand = [&](size_t operand, int64_t axis) {
    return joined([&](const Projection& each) { return each.matmul->operand(operand); },
                  [&](Value* matrix, const Projection&) { return builder(matrix); }, axis);
  };
  const Tensor x = builder(first.operand(0));
  const Tensor weights = joinedOperand(1, first.is(kMatmul) ? -1 : 0);
  Tensor whole = first.is(kMatmul)
                     ? withFactors(first, x, weights)
                     : groupedMatmul(x, weights, joinedOperand(2, 0), GroupFormat::of(first),
                                     *weights.dim(0).constant() * panelWidthOf(first));

  const auto applyAll = [&](Projection::Step Projection::* step, ScalarOp op, double identity) {
    const auto constantOf = [&](const Projection& each) {
      const auto [stepOp, side] = each.*step;
      return stepOp != nullptr ? columnConstant(stepOp->operand(side)) : nullptr;
    };
    if (std::ranges::none_of(group, constantOf)) return;
    const Tensor vector = joined(constantOf, [&](Value* constant, const Projection& each) {
      if (constant == nullptr) return filled(builder, whole.dtype(), {each.columns()}, identity);
      return broadcastTo(reshape(builder(constant), {constant->type.count()}), {each.columns()});
    });
    whole = apply(op, {whole, vector});
  };
  applyAll(&Projection::scale, ScalarOp::Mul, 1);
  applyAll(&Projection::bias, ScalarOp::Add, -0.0);

  // All are built before the first product, where the builder stands, is erased.
  DimExpr start = 0;
  const Values parts = mapTo(group, [&](const Projection& each) {
    const Tensor part =
        slice(whole, -1, std::exchange(start, start + each.columns()), each.columns());
    return reshape(part, each.end->result()->type.shape).value();
  });
  for (size_t i = 0; i < group.size(); ++i) replaceOp(*group[i].end, {parts[i]});
}

// Returns whether it has merged any.
bool mergeWithin(Program& program, Block& block, bool onlyGrouped) {
  struct Group {
    Operation* first;
    std::vector<Projection> members;
  };
  std::vector<Group> groups;
  ptrdiff_t firstOpen = 0;
  for (Operation& op : block) {
    const std::optional<Projection> projection = Projection::of(op);
    // The products of later layers would only be kept in memory for longer.
    if (isComposite(op) || (op.is(kMatmul) && !projection)) firstOpen = std::ssize(groups);
    if (onlyGrouped && !op.is(kGroupedMatmul)) continue;
    if (!projection || !isAsGoodSliced(projection->end->result())) continue;
    const auto found =
        std::find_if(groups.begin() + firstOpen, groups.end(),
                     [&](const Group& group) { return group.members[0].canJoin(*projection); });
    (found != groups.end() ? *found : groups.emplace_back(Group{&op}))
        .members.push_back(*projection);
  }
  std::erase_if(groups, [](const Group& group) { return group.members.size() == 1; });
  for (const Group& group : groups) mergeProjections(program, *group.first, group.members);
  return !groups.empty();
}

void mergeEverywhere(Program& program, bool onlyGrouped) {
  bool changed = false;
  forEachBlock(program, [&](Block& block) { changed |= mergeWithin(program, block, onlyGrouped); });
  if (!changed) return;
  eliminateDeadCode(program);
  // Before folding, so that layers which share their weights share the joined ones.
  eliminateCommonSubexpressions(program);
  foldConstants(program);
}

}  // namespace

void mergeMatmuls(Program& program) { mergeEverywhere(program, /*onlyGrouped=*/false); }

void mergeGroupedMatmuls(Program& program) { mergeEverywhere(program, /*onlyGrouped=*/true); }

}  // namespace pirc
