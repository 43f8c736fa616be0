// Writes a DimExpr as a person would in Python. That is not always the shape of its normal form:
// `(H + 1) // 2 - 1` is written `(H - 1) // 2`, and `8 * (H // 32)` is `H // 4` if 32 divides H.
#include <algorithm>

#include "support/text.h"
#include "symbolic/polynomial.h"

namespace pirc {

using namespace symbolic;

namespace {

std::string digits(Wide value) { return std::to_string(static_cast<uint64_t>(magnitude(value))); }

std::string joined(std::span<const DimExpr> exprs) {
  return join(exprs, ", ", std::mem_fn(&DimExpr::str));
}

bool isInfix(DimExpr expr) {
  const Kind kind = expr.kind();
  return kind == Kind::Add || kind == Kind::Mul || kind == Kind::FloorDiv || kind == Kind::Mod;
}

std::string operandText(DimExpr expr) {
  return isInfix(expr) ? fmt::format("({})", expr.str()) : expr.str();
}

const char* functionName(Kind kind) {
  if (kind == Kind::Broadcast) return "broadcast";
  return kind == Kind::Min ? "min" : "max";
}

struct Factor {
  std::string text;
  bool infix = false;
};

// Takes as much of `coefficient` into a unit as divides its modulus.
Factor factorText(DimExpr atom, Wide& coefficient) {
  if (isUnit(atom)) {
    const DimExpr symbol = atom.operands()[0];
    const auto [modulus, remainder] = symbol.congruence();
    const Wide share = gcd(coefficient, modulus);
    if (remainder < modulus / share) {
      coefficient /= share;
      return {fmt::format("{} // {}", symbol.name(), digits(modulus / share)), true};
    }
  }
  return {atom.str(), isInfix(atom)};
}

// Without its sign. Unary minus binds tighter than `//`, so a division after one needs brackets.
std::string termText(const Term& term, bool afterUnaryMinus) {
  Wide coefficient = magnitude(term.coefficient);
  std::vector<Factor> factors;
  for (const DimExpr atom : factorsOf(term.monomial)) {
    factors.push_back(factorText(atom, coefficient));
  }
  if (coefficient != 1 || factors.empty()) factors.insert(factors.begin(), {digits(coefficient)});
  if (factors.size() == 1 && !afterUnaryMinus) return factors[0].text;
  std::string text;
  for (const Factor& factor : factors) {
    if (!text.empty()) text += " * ";
    text += factor.infix ? fmt::format("({})", factor.text) : factor.text;
  }
  return text;
}

std::string sumText(std::span<const DimExpr> operands) {
  std::vector<Term> terms;
  std::ranges::transform(operands, std::back_inserter(terms), termOf);
  // `3 - H` rather than `-H + 3`.
  const auto positive = std::ranges::find_if(terms, [](Term term) { return term.coefficient > 0; });
  if (positive != terms.end()) std::rotate(terms.begin(), positive, positive + 1);
  std::string text;
  for (const Term& term : terms) {
    const bool negative = term.coefficient < 0;
    const bool first = text.empty();
    if (!first) text += negative ? " - " : " + ";
    if (first && negative) text += '-';
    text += termText(term, first && negative);
  }
  return text;
}

// `atom + offset` with the offset inside the atom, where that saves writing a number.
std::optional<std::string> absorbedText(DimExpr atom, int64_t offset) {
  const auto operands = atom.operands();
  const auto isSmall = [](Wide value) { return magnitude(value) <= kMaxDimension; };
  if (!isSmall(offset)) return std::nullopt;
  if (atom.kind() == Kind::FloorDiv && offset < 0 && operands[0].kind() == Kind::Add) {
    const auto inner = operands[0].operands().back().constant();
    const auto divisor = operands[1].constant();
    if (!inner || !divisor || !isSmall(*inner) || !isSmall(*divisor)) return std::nullopt;
    return fmt::format("{} // {}", operandText(operands[0] + offset * *divisor), *divisor);
  }
  if ((atom.kind() == Kind::Min || atom.kind() == Kind::Max) && operands.back() == -offset) {
    Dims shifted;
    for (const DimExpr operand : operands) shifted.push_back(operand + offset);
    return fmt::format("{}({})", functionName(atom.kind()), joined(shifted));
  }
  return std::nullopt;
}

}  // namespace

std::string DimExpr::str() const {
  const auto parts = operands();
  switch (kind()) {
    case Kind::Constant: return std::to_string(node_->value);
    case Kind::Symbol: return name();
    case Kind::Add:
      if (parts.size() == 2 && parts[1].constant()) {
        if (auto text = absorbedText(parts[0], *parts[1].constant())) return *std::move(text);
      }
      return sumText(parts);
    case Kind::Mul: return sumText({this, 1});
    case Kind::FloorDiv: return operandText(parts[0]) + " // " + operandText(parts[1]);
    case Kind::Mod: return operandText(parts[0]) + " % " + operandText(parts[1]);
    default: return fmt::format("{}({})", functionName(kind()), joined(parts));
  }
}

std::string str(std::span<const DimExpr> dims) { return fmt::format("[{}]", joined(dims)); }

}  // namespace pirc
