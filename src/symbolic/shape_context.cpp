#include "symbolic/shape_context.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <tuple>

#include "support/text.h"
#include "symbolic/facts.h"
#include "symbolic/rules.h"

namespace pirc {
namespace {

// float32 holds every integer up to this one.
int64_t largestExactIn(DType dtype) { return int64_t{1} << (dtype == DType::Float32 ? 24 : 53); }

// A scale as `odd * 2^exponent`.
struct Dyadic {
  int64_t odd = 1;
  int exponent = 0;
};

// Every float is such a number, but few are exact for sizes of any use.
std::optional<Dyadic> asSmallDyadic(double scale) {
  constexpr int kOddBits = 8;
  constexpr int kMaxExponent = 24;
  int exponent = 0;
  const double mantissa = std::ldexp(std::frexp(scale, &exponent), kOddBits);
  if (mantissa != std::floor(mantissa) || std::abs(exponent) > kMaxExponent) return std::nullopt;
  Dyadic dyadic{static_cast<int64_t>(mantissa), exponent - kOddBits};
  for (; dyadic.odd % 2 == 0; dyadic.odd /= 2) ++dyadic.exponent;
  return dyadic;
}

void expectUsable(Scale scale) {
  if (!std::isfinite(scale.value()) || scale.value() < 0) {
    fail("cannot scale a size by {}", scale.str());
  }
}

// Scaling is monotone, so the bounds of the size give those of the result.
Range scaledRange(Range size, Scale scale) {
  Range range;
  if (size.min != Range::kNoMin) range.min = scale.times(size.min).value_or(range.min);
  if (size.max != Range::kNoMax) range.max = scale.times(size.max).value_or(range.max);
  return range;
}

// The sizes that met in `size`, if it is a broadcast. The result may refer to the argument.
std::span<const DimExpr> broadcastParts(const DimExpr& size) {
  return size.kind() == DimExpr::Kind::Broadcast ? size.operands() : std::span(&size, 1);
}

// Whether the condition asks for two sizes to be equal that do not yet simplify to one form.
bool hasUnequalSides(const Condition& condition, const ShapeContext& context) {
  if (condition.kind == Condition::Kind::Equal) {
    return context.simplify(condition.left) != context.simplify(condition.right);
  }
  return condition.kind == Condition::Kind::And &&
         std::ranges::any_of(condition.parts,
                             [&](const Condition& part) { return hasUnequalSides(part, context); });
}

void addOnce(std::vector<Rule>& rules, const Rule& rule) {
  if (std::ranges::find(rules, rule.condition, &Rule::condition) == rules.end()) {
    rules.push_back(rule);
  }
}

}  // namespace

Scale::Scale(double value, std::string_view dtype) : Scale(value) {
  if (dtype == nameOf(DType::Float32)) {
    *this = static_cast<float>(value);
  } else if (dtype != nameOf(DType::Float64)) {
    fail("a size is scaled in float32 or float64, not in {}", inQuotes(dtype));
  }
}

std::string Scale::str() const {
  return dtype_ == DType::Float32 ? fmt::format("{}", static_cast<float>(value_))
                                  : fmt::format("{}", value_);
}

std::optional<int64_t> Scale::times(int64_t size) const {
  const double product = dtype_ == DType::Float32
                             ? static_cast<float>(size) * static_cast<float>(value_)
                             : static_cast<double>(size) * value_;
  if (!(std::abs(product) < 0x1p63)) return std::nullopt;
  return static_cast<int64_t>(product);
}

struct ShapeContext::State {
  std::vector<SymbolInfo> symbols;
  std::unordered_map<std::string, DimExpr> bySource;
  // For each prefix, a number below which every name is taken.
  std::map<std::string, int, std::less<>> firstFree;
  std::vector<Rule> required;
  std::vector<Rule> exactnessLimits;
  symbolic::Facts facts;

  // Programs repeat the same few sizes and conditions in op after op.
  std::unordered_multimap<size_t, Condition> certain;
  std::mutex cacheMutex;
  Substitution simplified;

  static size_t hashOf(const Condition& condition) {
    size_t hash = condition.left.hash() * 31 + condition.right.hash();
    for (const Condition& part : condition.parts) hash = hash * 31 + hashOf(part);
    return hash;
  }

  bool wasRequired(const Condition& condition) const {
    const auto [first, last] = certain.equal_range(hashOf(condition));
    return std::any_of(first, last, [&](const auto& entry) { return entry.second == condition; });
  }

  void noteCertain(const Condition& condition) {
    if (!wasRequired(condition)) certain.emplace(hashOf(condition), condition);
  }

  DimExpr add(const SymbolInfo& info) {
    symbols.push_back(info);
    facts.declare(info);
    simplified.clear();
    return info.symbol;
  }
};

ShapeContext::ShapeContext() : state_(std::make_unique<State>()) {}
ShapeContext::ShapeContext(ShapeContext&&) noexcept = default;
ShapeContext& ShapeContext::operator=(ShapeContext&&) noexcept = default;
ShapeContext::~ShapeContext() = default;

DimExpr ShapeContext::declare(std::string_view name, SymbolOrigin origin, Range range) {
  if (const SymbolInfo* known = find(name)) return known->symbol;
  if (range.min > range.max) {
    fail("{} cannot be at least {} and at most {}", name, range.min, range.max);
  }
  return state_->add({symbolic::makeSymbol(name, range, {}), origin, std::nullopt});
}

DimExpr ShapeContext::declareDerived(std::string_view name, const ScaledSize& derivation) {
  if (const SymbolInfo* known = find(name)) return known->symbol;
  expectUsable(derivation.scale);
  const Range range = scaledRange(derivation.size.range(), derivation.scale);
  return state_->add({symbolic::makeSymbol(name, range, {}), SymbolOrigin::Derived, derivation});
}

DimExpr ShapeContext::declareOpaque(SymbolOrigin origin, const std::string& source,
                                    std::string_view name) {
  const auto known = state_->bySource.find(source);
  if (name.empty() && known != state_->bySource.end()) return known->second;
  const std::string chosen =
      name.empty() ? freshName(origin == SymbolOrigin::Data ? "D" : "U") : std::string(name);
  const DimExpr symbol = symbolic::makeSymbol(chosen, {0, kMaxDimension}, {});
  state_->bySource.emplace(source, symbol);
  return state_->add({symbol, origin, std::nullopt, source});
}

std::string ShapeContext::freshName(std::string_view prefix) const {
  const std::lock_guard lock(state_->cacheMutex);
  for (int& number = state_->firstFree[std::string(prefix)];; ++number) {
    std::string name = fmt::format("{}{}", prefix, number);
    if (find(name) == nullptr) return name;
  }
}

const SymbolInfo* ShapeContext::find(std::string_view name) const {
  const symbolic::SymbolFacts* symbol = state_->facts.find(name);
  return symbol == nullptr ? nullptr : &state_->symbols[symbol->order];
}

const std::vector<SymbolInfo>& ShapeContext::symbols() const { return state_->symbols; }

DimExpr ShapeContext::scaled(DimExpr size, Scale scale) {
  expectUsable(scale);
  if (scale.value() == 0) return 0;
  size = simplify(size);
  if (const auto value = size.constant()) {
    if (const auto result = scale.times(*value)) return *result;
    fail("the size {} scaled by {} overflows 64 bits", *value, scale.str());
  }
  const auto dyadic = asSmallDyadic(scale.value());
  const int64_t largest = largestExactIn(scale.dtype());
  if (dyadic && size.range().min <= largest / dyadic->odd) {
    addOnce(state_->exactnessLimits,
            {atMost(size, largest / dyadic->odd),
             fmt::format("scaling by {} in {}", scale.str(), nameOf(scale.dtype()))});
    const int64_t power = int64_t{1} << std::abs(dyadic->exponent);
    const DimExpr multiple = size * dyadic->odd;
    return simplify(dyadic->exponent >= 0 ? multiple * power : truncDiv(multiple, power));
  }
  for (const SymbolInfo& info : state_->symbols) {
    const auto& known = info.derivation;
    if (known && known->scale == scale && simplify(known->size) == size) {
      return simplify(info.symbol);
    }
  }
  return simplify(declareDerived(freshName("R"), {size, scale}));
}

std::vector<Rule> ShapeContext::exactnessLimits() const {
  return symbolic::furtherRules(state_->symbols, state_->exactnessLimits, state_->facts);
}

bool ShapeContext::require(const Condition& condition, std::string_view source) {
  if (state_->wasRequired(condition)) return true;
  const Rule rule{condition, std::string(source)};
  const bool implied = state_->facts.proves(condition);
  if (!implied || hasUnequalSides(condition, *this)) {
    symbolic::Facts facts = state_->facts;
    if (!facts.assume(rule)) return false;
    if (facts.version() != version()) state_->simplified.clear();
    state_->facts = std::move(facts);
  }
  if (!implied) state_->required.push_back(rule);
  state_->noteCertain(condition);
  return true;
}

std::optional<DimExpr> ShapeContext::broadcast(DimExpr a, DimExpr b, std::string_view source) {
  a = simplify(a);
  b = simplify(b);
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  // Sizes broadcast if each pair of them does, and that needs no `broadcast` in the rules.
  std::vector<Condition> pairs;
  for (const DimExpr left : broadcastParts(a)) {
    for (const DimExpr right : broadcastParts(b)) {
      pairs.push_back(anyOf({equal(left, right), equal(left, 1), equal(right, 1)}));
    }
  }
  if (!require(pairs.size() == 1 ? pairs[0] : allOf(pairs), source)) return std::nullopt;
  a = simplify(a);
  b = simplify(b);
  DimExpr result = pirc::broadcast(a, b);
  if (result.kind() == DimExpr::Kind::Broadcast) {
    const auto absorbs = [&](DimExpr x, DimExpr y) {
      return proves(anyOf({notEqual(x, 1), equal(y, 1)}));
    };
    result = absorbs(a, b) ? a : absorbs(b, a) ? b : simplify(result);
  }
  // Whoever expands either side to the result asks for this next, and it needs no further rule.
  for (const DimExpr side : {a, b}) {
    state_->noteCertain(anyOf({equal(side, result), equal(side, 1)}));
  }
  return result;
}

std::vector<Rule> ShapeContext::hypothetically(const std::function<void()>& action) {
  State& state = *state_;
  const auto revocable = [&] {
    return std::tie(state.facts, state.required, state.exactnessLimits, state.certain);
  };
  const auto before =
      std::apply([](const auto&... parts) { return std::tuple(parts...); }, revocable());
  const size_t declared = state.symbols.size();
  const auto outerRules = std::ssize(state.required);
  const auto forget = [&] {
    revocable() = before;
    for (const SymbolInfo& info : std::span(state.symbols).subspan(declared)) {
      state.facts.declare(info);
    }
    state.simplified.clear();
  };
  try {
    action();
  } catch (...) {
    forget();
    throw;
  }
  std::vector<Rule> ownRules(state.required.begin() + outerRules, state.required.end());
  forget();
  return ownRules;
}

std::vector<Rule> ShapeContext::rulesAbout(const Condition& condition) const {
  // A symbol that was eliminated is bound by the rules on those that replaced it, and the reverse.
  const auto namesIn = [&](const Condition& of) {
    std::vector<std::string> names;
    for (const DimExpr symbol : symbolsOf(of)) {
      names.push_back(symbol.name());
      for (const DimExpr other : simplify(symbol).symbols()) names.push_back(other.name());
    }
    return names;
  };
  const std::vector<std::string> wanted = namesIn(condition);
  std::vector<Rule> related;
  for (const Rule& rule : state_->required) {
    if (std::ranges::find_first_of(wanted, namesIn(rule.condition)) != wanted.end()) {
      related.push_back(rule);
    }
  }
  return related;
}

DimExpr ShapeContext::simplify(DimExpr expr) const {
  if (expr.constant()) return expr;
  const std::lock_guard lock(state_->cacheMutex);
  if (const auto known = state_->simplified.find(expr); known != state_->simplified.end()) {
    return known->second;
  }
  return state_->simplified[expr] = state_->facts.simplify(expr);
}

bool ShapeContext::proves(const Condition& condition) const {
  return state_->wasRequired(condition) || state_->facts.proves(condition);
}

int ShapeContext::version() const { return state_->facts.version(); }

std::vector<Rule> ShapeContext::rules() const {
  return symbolic::shortRules(state_->symbols, state_->required, state_->facts);
}

}  // namespace pirc
