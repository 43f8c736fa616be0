#include "ir/rewriter.h"

#include <ranges>

#include "support/text.h"

namespace pirc {
namespace {

bool isDead(const Operation& op) { return op.info().has(Trait::Pure) && op.isUnused(); }

std::vector<Operation*> producersOf(const Operation& op) {
  std::vector<Operation*> producers;
  for (const Value* operand : op.operands()) {
    Operation* producer = operand != nullptr ? operand->definingOp() : nullptr;
    if (producer != nullptr && !contains(producers, producer)) producers.push_back(producer);
  }
  return producers;
}

void eraseIfDead(std::vector<Operation*> candidates) {
  while (!candidates.empty()) {
    Operation* op = candidates.back();
    candidates.pop_back();
    if (!isDead(*op)) continue;
    for (Operation* producer : producersOf(*op)) {
      if (!contains(candidates, producer)) candidates.push_back(producer);
    }
    op->erase();
  }
}

// Erases only `op` and ops before it.
bool rewrite(Operation& op, std::span<const Pattern> patterns) {
  for (const Pattern& pattern : patterns) {
    if (Value* replacement = pattern(op)) {
      std::vector<Operation*> producers = producersOf(op);
      replaceOp(op, {replacement});
      eraseIfDead(std::move(producers));
      return true;
    }
  }
  return false;
}

}  // namespace

void replaceOp(Operation& op, const Values& replacements) {
  for (size_t i = 0; i < replacements.size() && i < op.results().size(); ++i) {
    Value* replacement = replacements[i];
    if (replacement == nullptr) continue;
    if (replacement->name.empty()) replacement->name = op.result(i)->name;
    op.result(i)->replaceAllUsesWith(replacement);
  }
  op.erase();
}

void eraseDeadOps(Block& block) {
  const std::vector<Operation*> ops = block.snapshot();
  for (Operation* op : std::views::reverse(ops)) {
    if (isDead(*op)) {
      op->erase();
      continue;
    }
    for (Region& region : op->regions) {
      for (Block& inner : region) eraseDeadOps(inner);
    }
  }
}

void applyPatterns(Block& block, std::span<const Pattern> patterns) {
  constexpr int kMaxSweeps = 1000;
  eraseDeadOps(block);
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    bool changed = false;
    for (Operation* op : block.snapshot()) {
      if (op->results().size() == 1) changed |= rewrite(*op, patterns);
    }
    if (!changed) return;
  }
  bug("rewrite patterns do not converge");
}

}  // namespace pirc
