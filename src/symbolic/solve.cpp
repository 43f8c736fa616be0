// Finds all the values of one symbol that meet a condition.
//
// Along the numbers with one remainder modulo a period that every constant divisor divides, each
// expression is piecewise linear. So a condition is evaluated once for each piece, not each value.
#include <algorithm>
#include <numeric>

#include "symbolic/integer.h"
#include "symbolic/value_set.h"

namespace pirc::symbolic {
namespace {

using Kind = DimExpr::Kind;

// Saturates just past the limit.
int64_t capped(Wide period) { return checked(std::min<Wide>(period, ValueSet::kMaxPeriod + 1)); }

int64_t periodOf(DimExpr expr) {
  int64_t period = 1;
  for (const DimExpr each : expr.operands()) period = capped(std::lcm(period, periodOf(each)));
  if (expr.kind() != Kind::FloorDiv && expr.kind() != Kind::Mod) return period;
  return capped(period * magnitude(expr.operands()[1].constant().value_or(1)));
}

int64_t periodOf(const Condition& condition) {
  int64_t period = capped(std::lcm(periodOf(condition.left), periodOf(condition.right)));
  for (const Condition& part : condition.parts) period = capped(std::lcm(period, periodOf(part)));
  return period;
}

// `value + slope * step`, for the steps of one piece.
struct Line {
  Wide value = 0;
  Wide slope = 0;
};

Line operator-(Line a, Line b) { return {a.value - b.value, a.slope - b.slope}; }

// Fails well before a sum of such products could overflow.
Wide times(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > Wide{1} << 100U ||
      product < -(Wide{1} << 100U)) {
    fail("a size overflows");
  }
  return product;
}

// Evaluates at the start of a piece, and shortens the piece until all that it saw stays linear.
class Piece {
 public:
  Piece(Line symbol, Wide lastStep) : symbol_(symbol), lastStep_(lastStep) {}

  Wide lastStep() const { return lastStep_; }

  bool holds(const Condition& condition) {
    const auto partHolds = [&](const Condition& part) { return holds(part); };
    using enum Condition::Kind;
    if (condition.kind == And) return std::ranges::all_of(condition.parts, partHolds);
    if (condition.kind == Or) return std::ranges::any_of(condition.parts, partHolds);
    const int order = sign(line(condition.left) - line(condition.right));
    if (condition.kind == Equal) return order == 0;
    if (condition.kind == NotEqual) return order != 0;
    return condition.kind == LessEqual ? order <= 0 : order >= 0;
  }

 private:
  void endBy(Wide step) { lastStep_ = std::min(lastStep_, step); }

  int sign(Line of) {
    if (of.slope != 0 && of.value == 0) {
      endBy(0);
    } else if (of.slope != 0 && (of.value < 0) != (of.slope < 0)) {
      endBy((magnitude(of.value) - 1) / magnitude(of.slope));
    }
    return of.value < 0 ? -1 : static_cast<int>(of.value > 0);
  }

  Line line(DimExpr expr) {
    if (const auto value = expr.constant()) return {*value, 0};
    if (expr.kind() == Kind::Symbol) return symbol_;
    Line result = line(expr.operands()[0]);
    for (const DimExpr next : expr.operands().subspan(1)) {
      result = combine(expr.kind(), result, line(next));
    }
    return result;
  }

  Line combine(Kind kind, Line a, Line b) {
    switch (kind) {
      case Kind::Add: return {a.value + b.value, a.slope + b.slope};
      case Kind::Mul: return multiply(a, b);
      case Kind::FloorDiv: return quotient(a, b);
      case Kind::Mod: return a - multiply(b, quotient(a, b));
      case Kind::Min: return sign(a - b) <= 0 ? a : b;
      case Kind::Max: return sign(a - b) >= 0 ? a : b;
      default: return sign(a - Line{1, 0}) == 0 ? b : a;
    }
  }

  Line multiply(Line a, Line b) {
    if (a.slope != 0 && b.slope != 0) endBy(0);
    return {times(a.value, b.value), times(a.value, b.slope) + times(a.slope, b.value)};
  }

  Line quotient(Line a, Line b) {
    if (sign(b) == 0) throw DivisionByZero();
    const Line whole{floorQuotient(a.value, b.value), 0};
    if (b.slope == 0 && a.slope % b.value == 0) return {whole.value, a.slope / b.value};
    // The quotient stays the same while the remainder stays between 0 and the divisor.
    const Line remainder = a - multiply(b, whole);
    sign(remainder);
    sign(b - remainder);
    return whole;
  }

  Line symbol_;
  Wide lastStep_;
};

// Appends the solutions among `first`, `first + period` and so on.
bool solveAlong(const Condition& condition, Wide first, Wide last, int64_t period, int& piecesLeft,
                ValueSet::Intervals& solutions) {
  for (Wide start = first; start <= last;) {
    if (--piecesLeft < 0) return false;
    Piece piece({start, period}, (last - start) / period);
    bool holds = false;
    try {
      holds = piece.holds(condition);
    } catch (const DivisionByZero&) {
      holds = false;
    } catch (const InputError&) {
      return false;
    }
    const Wide end = start + piece.lastStep() * period;
    if (holds) solutions.push_back({checked(start), checked(end)});
    start = end + period;
  }
  return true;
}

}  // namespace

std::optional<ValueSet> solve(const Condition& condition, Range domain) {
  int64_t period = periodOf(condition);
  // Without a period, each step of a quotient is a piece, which a small domain can afford.
  if (period > ValueSet::kMaxPeriod) period = 1;
  int piecesLeft = static_cast<int>(2048 + 16 * period);
  std::vector<ValueSet::Intervals> solutions(period);
  for (int64_t remainder = 0; remainder < period; ++remainder) {
    const Wide first = domain.min + floorRemainder(Wide{remainder} - domain.min, period);
    if (!solveAlong(condition, first, domain.max, period, piecesLeft, solutions[remainder])) {
      return std::nullopt;
    }
  }
  return ValueSet(std::move(solutions));
}

}  // namespace pirc::symbolic
