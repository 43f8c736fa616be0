// Simplifies and proves with the facts at hand.
#include <algorithm>

#include "symbolic/comparison.h"
#include "symbolic/facts.h"

namespace pirc::symbolic {
namespace {

using enum Condition::Kind;

// Normalising can bring back an atom that a rewrite removed, so rewriting needs an end.
constexpr int kMaxRewriteRounds = 12;

Condition constantCondition(bool truth) { return truth ? allOf({}) : anyOf({}); }

bool entails(const Condition& known, const Condition& goal) {
  const auto entailsGoal = [&](const Condition& part) { return entails(part, goal); };
  const auto isEntailed = [&](const Condition& part) { return entails(known, part); };
  if (known == goal) return true;
  if (known.kind == Or) return std::ranges::all_of(known.parts, entailsGoal);
  if (goal.kind == And) return std::ranges::all_of(goal.parts, isEntailed);
  if (goal.kind == Or && std::ranges::any_of(goal.parts, isEntailed)) return true;
  if (known.kind == And) return std::ranges::any_of(known.parts, entailsGoal);
  return goal.isComparison() && implies(known, goal);
}

}  // namespace

const SymbolFacts* Facts::find(std::string_view name) const {
  const auto entry = symbols_.find(name);
  return entry == symbols_.end() ? nullptr : &entry->second;
}

const SymbolFacts* Facts::onlySymbolOf(const Condition& condition) const {
  const Dims symbols = symbolsOf(condition);
  return symbols.size() == 1 ? find(symbols[0]) : nullptr;
}

DimExpr Facts::simplify(DimExpr expr) const {
  if (expr.constant()) return expr;
  Substitution done;
  return simplify(expr, done, kMaxRewriteRounds);
}

DimExpr Facts::simplify(DimExpr expr, Substitution& done, int rewritesLeft) const {
  if (expr.constant()) return expr;
  if (expr.kind() == Kind::Symbol) {
    const SymbolFacts* symbol = find(expr);
    if (symbol == nullptr) return expr;
    return symbol->eliminated ? simplify(symbol->form, done, rewritesLeft) : symbol->form;
  }
  if (const auto known = done.find(expr); known != done.end()) return known->second;

  Dims operands;
  for (const DimExpr operand : expr.operands()) {
    operands.push_back(simplify(operand, done, rewritesLeft));
  }
  dropBeatenArguments(expr.kind(), operands);
  DimExpr result = expr;
  if (!std::ranges::equal(operands, expr.operands())) result = build(expr.kind(), operands);
  if (!rewrites_.empty() && rewritesLeft > 0) {
    // A rebuilt node may hold new atoms below its top, too.
    result = applyRewrites(result);
    if (result != expr) result = simplify(result, done, rewritesLeft - 1);
  }
  return done[expr] = result;
}

DimExpr Facts::applyRewrites(DimExpr expr) const {
  const Polynomial sum = expr;
  for (const Rewrite& rewrite : rewrites_) {
    const Polynomial coefficient = sum.coefficientOf(rewrite.monomial);
    if (coefficient.terms().empty()) continue;
    return (sum + coefficient * (Polynomial(rewrite.value) - Term{1, rewrite.monomial})).expr();
  }
  return expr;
}

void Facts::dropBeatenArguments(Kind kind, Dims& arguments) const {
  if (open_.empty() || (kind != Kind::Min && kind != Kind::Max)) return;
  for (size_t index = arguments.size(); index-- > 0;) {
    const DimExpr argument = arguments[index];
    const auto beats = [&](DimExpr other) {
      return other != argument && followsFromOpen(kind == Kind::Min ? atMost(other, argument)
                                                                    : atLeast(other, argument));
    };
    if (std::ranges::any_of(arguments, beats)) {
      arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(index));
    }
  }
}

Condition Facts::withSimpleSides(const Condition& comparison) const {
  try {
    return {comparison.kind, simplify(comparison.left), simplify(comparison.right), {}};
  } catch (const DivisionByZero&) {
    return constantCondition(false);
  }
}

Condition Facts::simplifyParts(const Condition& condition) const {
  std::vector<Condition> parts;
  const auto keep = [&](const Condition& part) {
    if (std::ranges::find(parts, part) == parts.end()) parts.push_back(part);
  };
  for (const Condition& given : condition.parts) {
    Condition part = simplify(given);
    if (part.kind == condition.kind) {
      std::ranges::for_each(part.parts, keep);
    } else if (!part.isComparison() && part.parts.empty()) {
      return part;
    } else {
      keep(part);
    }
  }
  return parts.size() == 1 ? parts[0] : Condition{condition.kind, 0, 0, std::move(parts)};
}

Condition Facts::simplify(const Condition& condition) const {
  Condition simple =
      condition.isComparison() ? withSimpleSides(condition) : simplifyParts(condition);
  const auto truth = truthOf(simple);
  return truth ? constantCondition(*truth) : simple;
}

bool Facts::proves(const Condition& condition) const {
  return simplify(condition) == constantCondition(true);
}

std::optional<bool> Facts::truthOf(const Condition& simplified) const {
  if (const auto truth = decide(simplified)) return truth;
  if (const auto peeled = peel(simplified)) {
    const Condition rest = simplify(*peeled);
    if (!rest.isComparison() && rest.parts.empty()) return rest.kind == And;
  } else if (const SymbolFacts* symbol = onlySymbolOf(simplified)) {
    if (const auto solutions = solve(simplified, symbol->values->hull())) {
      if (symbol->values->isSubsetOf(*solutions)) return true;
      if (symbol->values->isSubsetOf(solutions->complement())) return false;
    }
  }
  if (followsFromOpen(simplified)) return true;
  if (!open_.empty() && followsFromOpen(negate(simplified))) return false;
  return std::nullopt;
}

bool Facts::followsFromOpen(const Condition& goal) const {
  const Dims symbols = symbolsOf(goal);
  return std::ranges::any_of(open_, [&](const Rule& known) {
    // A condition on other symbols hardly ever helps, and there may be many.
    const auto isShared = [&](DimExpr symbol) { return mentions(known.condition, symbol); };
    return std::ranges::count_if(symbols, isShared) >= std::min<int64_t>(std::ssize(symbols), 2) &&
           entails(known.condition, goal);
  });
}

}  // namespace pirc::symbolic
