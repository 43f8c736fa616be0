#include "symbolic/condition.h"

#include <algorithm>

#include "support/text.h"
#include "symbolic/bounds.h"
#include "symbolic/sign.h"

namespace pirc {
namespace {

using Form = Condition::Kind;
using symbolic::provesAtMost;
using symbolic::provesLess;

const char* operatorText(Form kind) {
  switch (kind) {
    case Form::Equal: return " == ";
    case Form::NotEqual: return " != ";
    case Form::LessEqual: return " <= ";
    case Form::GreaterEqual: return " >= ";
    case Form::And: return " and ";
    default: return " or ";
  }
}

void collectSymbols(const Condition& condition, Dims& symbols) {
  for (const DimExpr side : {condition.left, condition.right}) {
    symbols.insert(symbols.end(), side.symbols().begin(), side.symbols().end());
  }
  for (const Condition& part : condition.parts) collectSymbols(part, symbols);
}

std::optional<bool> decideAtMost(DimExpr a, DimExpr b) {
  if (provesAtMost(a, b)) return true;
  if (provesLess(b, a)) return false;
  return std::nullopt;
}

std::optional<bool> decideEqual(DimExpr a, DimExpr b) {
  if (a == b) return true;
  if (provesLess(a, b) || provesLess(b, a)) return false;
  const DimExpr difference = a - b;
  if (!symbolic::mayEqual(difference, 0)) return false;
  if (provesAtMost(difference, 0) && provesAtMost(0, difference)) return true;
  return std::nullopt;
}

// `deciding` is the truth of a part that settles the whole: false for `and`, true for `or`.
std::optional<bool> decideParts(const std::vector<Condition>& parts, bool deciding) {
  std::optional<bool> whole = !deciding;
  for (const Condition& part : parts) {
    const auto truth = decide(part);
    if (truth == deciding) return deciding;
    if (!truth) whole = std::nullopt;
  }
  return whole;
}

}  // namespace

std::string Condition::str() const {
  if (isComparison()) return left.str() + operatorText(kind) + right.str();
  if (parts.empty()) return kind == Form::And ? "True" : "False";
  if (parts.size() == 1) return parts[0].str();
  return join(parts, operatorText(kind), [](const Condition& part) {
    return part.isComparison() ? part.str() : fmt::format("({})", part.str());
  });
}

Condition equal(DimExpr a, DimExpr b) { return {Form::Equal, a, b, {}}; }
Condition notEqual(DimExpr a, DimExpr b) { return {Form::NotEqual, a, b, {}}; }
Condition atMost(DimExpr a, DimExpr b) { return {Form::LessEqual, a, b, {}}; }
Condition atLeast(DimExpr a, DimExpr b) { return {Form::GreaterEqual, a, b, {}}; }
Condition allOf(std::vector<Condition> parts) { return {Form::And, 0, 0, std::move(parts)}; }
Condition anyOf(std::vector<Condition> parts) { return {Form::Or, 0, 0, std::move(parts)}; }

Condition negate(const Condition& condition) {
  const auto& [kind, left, right, parts] = condition;
  switch (kind) {
    case Form::Equal: return notEqual(left, right);
    case Form::NotEqual: return equal(left, right);
    case Form::LessEqual:
      return right == Range::kNoMax ? atLeast(left - 1, right) : atLeast(left, right + 1);
    case Form::GreaterEqual:
      return right == Range::kNoMin ? atMost(left + 1, right) : atMost(left, right - 1);
    default: break;
  }
  std::vector<Condition> opposites;
  for (const Condition& part : parts) opposites.push_back(negate(part));
  return kind == Form::And ? anyOf(std::move(opposites)) : allOf(std::move(opposites));
}

Dims symbolsOf(const Condition& condition) {
  Dims symbols;
  collectSymbols(condition, symbols);
  std::sort(symbols.begin(), symbols.end());
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

bool evaluate(const Condition& condition, const SymbolValues& valueOf) {
  const auto holds = [&](const Condition& part) { return evaluate(part, valueOf); };
  if (condition.kind == Form::And) return std::ranges::all_of(condition.parts, holds);
  if (condition.kind == Form::Or) return std::ranges::any_of(condition.parts, holds);
  const int64_t left = evaluate(condition.left, valueOf);
  const int64_t right = evaluate(condition.right, valueOf);
  switch (condition.kind) {
    case Form::Equal: return left == right;
    case Form::NotEqual: return left != right;
    case Form::LessEqual: return left <= right;
    default: return left >= right;
  }
}

std::optional<bool> decide(const Condition& condition) {
  switch (condition.kind) {
    case Form::Equal: return decideEqual(condition.left, condition.right);
    case Form::NotEqual: {
      const auto same = decideEqual(condition.left, condition.right);
      return same ? std::optional(!*same) : std::nullopt;
    }
    case Form::LessEqual: return decideAtMost(condition.left, condition.right);
    case Form::GreaterEqual: return decideAtMost(condition.right, condition.left);
    default: return decideParts(condition.parts, condition.kind == Form::Or);
  }
}

}  // namespace pirc
