// The values that one symbol may take. Internal to this library.
#pragma once

#include <optional>
#include <vector>

#include "symbolic/condition.h"

namespace pirc::symbolic {

// For each remainder modulo a period, the intervals in which numbers with that remainder belong.
// That covers every condition on one symbol that is linear but for divisions by constants.
class ValueSet {
 public:
  static constexpr int64_t kMaxPeriod = 4096;
  using Intervals = std::vector<Range>;

  explicit ValueSet(Range range) : ValueSet(std::vector<Intervals>{{range}}) {}
  // The period is the number of lists. Each is in ascending order and has no overlaps.
  explicit ValueSet(std::vector<Intervals> byRemainder);

  int64_t period() const { return std::ssize(byRemainder_); }
  bool empty() const;
  bool contains(int64_t value) const;
  std::optional<int64_t> firstFrom(int64_t value) const;
  std::optional<int64_t> lastUpTo(int64_t value) const;
  // These two need a member.
  Range hull() const;
  Congruence congruence() const;

  ValueSet complement() const;
  // Nothing if the common period would exceed the limit.
  std::optional<ValueSet> intersect(const ValueSet& other) const;
  // False too if the common period would exceed the limit.
  bool isSubsetOf(const ValueSet& other) const;

 private:
  // Both ends of each interval are members, and a non-member lies between any two intervals.
  std::vector<Intervals> byRemainder_;
};

// The values in `domain` for which a condition on one symbol is defined and true. Nothing if they
// are too irregular to find quickly.
std::optional<ValueSet> solve(const Condition& condition, Range domain);

// Conditions on `symbol` that together accept, of the values in its range, just those in `values`.
// Nothing if no short ones do.
struct Description {
  std::optional<Condition> lowerBound, upperBound;
  std::vector<Condition> others;  // these may rely on the bounds
};
std::optional<Description> describe(const ValueSet& values, DimExpr symbol);

}  // namespace pirc::symbolic
