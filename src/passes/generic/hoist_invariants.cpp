#include <ranges>
#include <unordered_set>

#include "analysis/known_sizes.h"
#include "ops/blocks.h"
#include "ops/composite.h"
#include "ops/control_flow.h"
#include "ops/external.h"
#include "ops/prim.h"
#include "passes/generic/copies.h"
#include "passes/generic/passes.h"
#include "support/text.h"

namespace pirc {
namespace {

bool mentionsOnly(const KnownSizes& known, const Attribute& attribute) {
  if (attribute.is<DimExpr>()) return known.has(attribute.asDim());
  return !attribute.is<Attribute::List>() ||
         std::ranges::all_of(attribute.asList(),
                             [&](const Attribute& item) { return mentionsOnly(known, item); });
}

// Whether the op may run before its loop, and so even if that has no iteration.
bool canRunEarly(const Operation& op, const KnownSizes& known) {
  if (!op.info().has(Trait::Pure) || op.results().size() != 1 || !op.regions.empty() ||
      op.is(prim::kCall) || isExternal(op) || prim::scalarOpOf(&op) == ScalarOp::Checked) {
    return false;
  }
  return known.hasAll(op.result()->type.shape) &&
         std::ranges::all_of(op.operands(),
                             [&](const Value* each) { return known.hasAll(each->type.shape); }) &&
         std::ranges::all_of(op.attributes | std::views::values,
                             [&](const Attribute& each) { return mentionsOnly(known, each); });
}

// The others cost no more inside their readers' kernels than loading their results would.
bool isCostly(const Operation& op) {
  if (const std::optional<ScalarOp> scalarOp = prim::scalarOpOf(&op)) {
    return scalarOp == ScalarOp::Copy || infoOf(*scalarOp).cost > 1;
  }
  return !op.operands().empty() && op.find<IndexMap>() == nullptr && !op.is(prim::kGather);
}

class Hoister {
 public:
  Hoister(Program& program, Operation& loop)
      : program_(program), loop_(loop), body_(*blockOf(loop.regions.front())) {}

  bool hoist() {
    bypassUnchangedValues();
    const std::vector<Operation*> chosen = choose();
    if (chosen.empty() || !requireRulesEarly()) return false;
    ValueMap outside;
    for (Operation* op : chosen) {
      Operation& early = loop_.block().clone(*op, outside, &loop_);
      if (isWeight(*op) || isStored(*op)) op->result()->replaceAllUsesWith(early.result());
    }
    eraseDeadOps(body_);
    return true;
  }

 private:
  // Paddle makes a loop value of every variable that the body names, even if it only reads it.
  void bypassUnchangedValues() {
    Operation& yield = body_.back();
    for (size_t i = 0; i < body_.arguments().size(); ++i) {
      Value* argument = body_.arguments()[i];
      Value* initial = loop_.operand(i + 1);
      if (yield.operand(i + 1) != argument || initial == nullptr || !initial->type.isTensor() ||
          initial->type.dtype != argument->type.dtype ||
          initial->type.shape != argument->type.shape) {
        continue;
      }
      argument->replaceAllUsesWith(initial);
      yield.setOperand(i + 1, argument);
    }
  }

  // Views and cheap formulas are only copied, so that what stays in the loop can fuse with them.
  bool isStored(const Operation& op) const {
    return costly_.contains(op.result()) && op.find<IndexMap>() == nullptr;
  }

  // The costly invariant ops and what they need, in order.
  std::vector<Operation*> choose() {
    const KnownSizes known(program_.shapes);
    std::unordered_set<const Value*> varying(body_.arguments().begin(), body_.arguments().end());
    std::vector<Operation*> invariant;
    for (Operation& op : body_) {
      const auto readsFrom = [&](const auto& set) {
        return std::ranges::any_of(op.operands(), [&](Value* each) { return set.contains(each); });
      };
      if (readsFrom(varying) || !canRunEarly(op, known)) {
        varying.insert(op.results().begin(), op.results().end());
        continue;
      }
      invariant.push_back(&op);
      if (isCostly(op) || readsFrom(costly_)) costly_.insert(op.result());
    }
    std::unordered_set<const Value*> needed;
    for (const Operation* op : std::views::reverse(invariant)) {
      if (!isStored(*op) && !needed.contains(op->result())) continue;
      needed.insert(op->result());
      needed.insert(op->operands().begin(), op->operands().end());
    }
    std::erase_if(invariant, [&](const Operation* op) { return !needed.contains(op->result()); });
    return invariant;
  }

  // The ops rely on what the body requires of the inputs' sizes. Only a loop that is sure to be
  // entered may require that of every call.
  bool requireRulesEarly() {
    const KnownSizes known(program_.shapes);
    const auto isKnown = [&](DimExpr symbol) { return known.has(symbol); };
    std::vector<Rule> rules = body_.rules;
    std::erase_if(rules, [&](const Rule& rule) {
      return std::ranges::none_of(symbolsOf(rule.condition), isKnown);
    });
    const bool isEntered = loop_.operand(0)->type.data == Dims{1};
    const auto canMove = [&](const Rule& rule) {
      return isEntered && std::ranges::all_of(symbolsOf(rule.condition), isKnown);
    };
    return std::ranges::all_of(rules, canMove) && std::ranges::all_of(rules, [&](const Rule& rule) {
             return program_.shapes.require(rule.condition, rule.source);
           });
  }

  Program& program_;
  Operation& loop_;
  Block& body_;
  // The invariant values that take a costly op to compute.
  std::unordered_set<const Value*> costly_;
};

}  // namespace

void hoistInvariants(Program& program) {
  // Each round takes an op out of one more loop.
  for (bool changed = true; changed;) {
    changed = false;
    forEachBlock(program, [&](Block& block) {
      for (Operation* op : block.snapshot()) {
        if (op->is(kWhileOp)) changed |= Hoister(program, *op).hoist();
      }
    });
  }
}

}  // namespace pirc
