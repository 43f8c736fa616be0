#include "shapes/inner_symbols.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace pirc {
namespace {

class Visibility {
 public:
  explicit Visibility(const ShapeDump& dump) {
    for (const ShapeDump::Tensor& tensor : dump.outputs) reveal(tensor.type);
    for (const ShapeDump::Tensor& tensor : dump.values) reveal(tensor.type);
    for (const ShapeDump::Symbol& symbol : dump.symbols) {
      const bool shown = symbol.origin == SymbolOrigin::Input ||
                         (symbol.origin == SymbolOrigin::Unknown && !dump.interfaceOnly);
      if (shown) visible_.insert(symbol.name);
      if (symbol.derivation && isUsable(symbol.derivation->size)) derivable_.insert(symbol.name);
    }
  }

  bool isVisible(const std::string& name) const { return visible_.contains(name); }

  void reveal(std::span<const DimExpr> sizes) {
    for (const DimExpr size : sizes) {
      for (const DimExpr symbol : size.symbols()) visible_.insert(symbol.name());
    }
  }

  // Nothing if the rule cannot be put without the hidden symbols.
  std::optional<Condition> restated(const Condition& rule) const {
    const auto usable = [&](DimExpr symbol) { return isUsable(symbol); };
    if (std::ranges::all_of(symbolsOf(rule), usable)) return rule;
    if (rule.kind != Condition::Kind::LessEqual || !isUsable(rule.left)) return std::nullopt;
    const std::optional<DimExpr> most = upperBound(rule.right);
    if (!most || decide(atMost(rule.left, *most)) == true) return std::nullopt;
    return atMost(rule.left, *most);
  }

 private:
  void reveal(const Type& type) {
    reveal(type.shape);
    if (type.data) reveal(*type.data);
  }

  bool isUsable(DimExpr expr) const {
    return std::ranges::all_of(expr.symbols(), [&](DimExpr symbol) {
      return isVisible(symbol.name()) || derivable_.contains(symbol.name());
    });
  }

  std::optional<DimExpr> upperBound(DimExpr expr) const {
    using enum DimExpr::Kind;
    if (isUsable(expr)) return expr;
    if (expr.kind() == Symbol) return expr.range().max;
    const auto isSize = [](DimExpr operand) { return operand.range().min >= 0; };
    const bool grows = expr.kind() == Add || expr.kind() == Min ||
                       (expr.kind() == Mul && std::ranges::all_of(expr.operands(), isSize));
    if (!grows) return std::nullopt;
    std::optional<DimExpr> bound;
    for (const DimExpr operand : expr.operands()) {
      const std::optional<DimExpr> most = upperBound(operand);
      if (!most || (expr.kind() == Mul && most->range().min >= kMaxDimension)) return std::nullopt;
      if (!bound) {
        bound = most;
      } else if (expr.kind() == Min) {
        bound = min(*bound, *most);
      } else {
        bound = expr.kind() == Add ? *bound + *most : *bound * *most;
      }
    }
    return bound;
  }

  std::set<std::string> visible_;
  std::set<std::string> derivable_;
};

}  // namespace

ShapeDump withoutInnerSymbols(ShapeDump dump) {
  Visibility visibility(dump);
  std::vector<Rule> rules;
  for (const Rule& rule : dump.rules) {
    if (const auto condition = visibility.restated(rule.condition)) {
      rules.push_back({*condition, rule.source});
    }
  }
  dump.rules = std::move(rules);
  for (const Rule& rule : dump.rules) visibility.reveal(symbolsOf(rule.condition));
  for (const ShapeDump::Symbol& symbol : std::views::reverse(dump.symbols)) {
    if (symbol.derivation && visibility.isVisible(symbol.name)) {
      visibility.reveal({&symbol.derivation->size, 1});
    }
  }
  std::erase_if(dump.symbols,
                [&](const auto& symbol) { return !visibility.isVisible(symbol.name); });
  return dump;
}

}  // namespace pirc
