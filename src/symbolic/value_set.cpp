#include "symbolic/value_set.h"

#include <algorithm>
#include <numeric>

#include "symbolic/bounds.h"

namespace pirc::symbolic {
namespace {

Wide roundUp(Wide value, int64_t remainder, int64_t period) {
  return value + floorRemainder(remainder - value, period);
}

Wide roundDown(Wide value, int64_t remainder, int64_t period) {
  return value - floorRemainder(value - remainder, period);
}

ValueSet::Intervals overlaps(const ValueSet::Intervals& a, const ValueSet::Intervals& b) {
  ValueSet::Intervals common;
  for (size_t left = 0, right = 0; left < a.size() && right < b.size();) {
    common.push_back({std::max(a[left].min, b[right].min), std::min(a[left].max, b[right].max)});
    ++(a[left].max < b[right].max ? left : right);
  }
  return common;
}

}  // namespace

ValueSet::ValueSet(std::vector<Intervals> byRemainder) : byRemainder_(std::move(byRemainder)) {
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    Intervals tidy;
    for (const Range interval : byRemainder_[remainder]) {
      const Wide first = roundUp(interval.min, remainder, period());
      const Wide last = roundDown(interval.max, remainder, period());
      if (first > last) continue;
      if (!tidy.empty() && first - period() <= tidy.back().max) {
        tidy.back().max = checked(last);
      } else {
        tidy.push_back({checked(first), checked(last)});
      }
    }
    byRemainder_[remainder] = std::move(tidy);
  }
}

bool ValueSet::empty() const { return std::ranges::all_of(byRemainder_, &Intervals::empty); }

bool ValueSet::contains(int64_t value) const {
  return std::ranges::any_of(byRemainder_[checked(floorRemainder(value, period()))],
                             [&](Range each) { return each.min <= value && value <= each.max; });
}

std::optional<int64_t> ValueSet::firstFrom(int64_t value) const {
  std::optional<int64_t> first;
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    for (const Range interval : byRemainder_[remainder]) {
      if (interval.max < value) continue;
      const int64_t member = checked(roundUp(std::max(interval.min, value), remainder, period()));
      first = std::min(member, first.value_or(member));
    }
  }
  return first;
}

std::optional<int64_t> ValueSet::lastUpTo(int64_t value) const {
  std::optional<int64_t> last;
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    for (const Range interval : byRemainder_[remainder]) {
      if (interval.min > value) continue;
      const int64_t member = checked(roundDown(std::min(interval.max, value), remainder, period()));
      last = std::max(member, last.value_or(member));
    }
  }
  return last;
}

Range ValueSet::hull() const {
  Range hull{*firstFrom(Range::kNoMin), *lastUpTo(Range::kNoMax)};
  // Rounding to a member must not turn "unbounded" into a bound.
  if (hull.min < Range::kNoMin + period()) hull.min = Range::kNoMin;
  if (hull.max > Range::kNoMax - period()) hull.max = Range::kNoMax;
  return hull;
}

Congruence ValueSet::congruence() const {
  const Wide first = *firstFrom(Range::kNoMin);
  Wide modulus = 0;
  for (const Intervals& intervals : byRemainder_) {
    for (const Range interval : intervals) {
      modulus = gcd(modulus, interval.min - first);
      if (interval.min != interval.max) modulus = gcd(modulus, period());
    }
  }
  return normalCongruence(modulus, first);
}

ValueSet ValueSet::complement() const {
  std::vector<Intervals> gaps;
  for (const Intervals& intervals : byRemainder_) {
    Intervals& between = gaps.emplace_back();
    Wide next = Range::kNoMin;
    for (const Range interval : intervals) {
      if (next < interval.min) between.push_back({checked(next), interval.min - 1});
      next = Wide{interval.max} + 1;
    }
    if (fits(next)) between.push_back({checked(next), Range::kNoMax});
  }
  return ValueSet(std::move(gaps));
}

std::optional<ValueSet> ValueSet::intersect(const ValueSet& other) const {
  const int64_t common = std::lcm(period(), other.period());
  if (common > kMaxPeriod) return std::nullopt;
  std::vector<Intervals> both;
  for (int64_t remainder = 0; remainder < common; ++remainder) {
    both.push_back(overlaps(byRemainder_[remainder % period()],
                            other.byRemainder_[remainder % other.period()]));
  }
  return ValueSet(std::move(both));
}

bool ValueSet::isSubsetOf(const ValueSet& other) const {
  const auto outside = intersect(other.complement());
  return outside && outside->empty();
}

}  // namespace pirc::symbolic
