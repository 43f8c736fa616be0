// What a DimExpr points to, and the constructors that skip normalisation. Internal to this library.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "symbolic/dim_expr.h"

namespace pirc {

struct DimExpr::Node {
  Kind kind = Kind::Constant;
  int64_t value = 0;
  std::string name;
  Dims operands;
  Range range;
  Congruence congruence;
  size_t hash = 0;

  Dims symbols;
  std::optional<DimExpr> monomial;  // of a product with a constant: its other factors
  int64_t size = 1;                 // nodes, when written out as a tree
  int depth = 1;
};

namespace symbolic {

using Kind = DimExpr::Kind;

// The operands must already be in normal form and order.
DimExpr makeNode(Kind kind, Dims operands);
// The same, but a constant where the range leaves one value.
DimExpr makeAtom(Kind kind, Dims operands);
// A symbol even if its range is one value.
DimExpr makeSymbol(std::string_view name, Range range, Congruence congruence);

// Builds any kind of node that has operands, in normal form.
DimExpr build(Kind kind, std::span<const DimExpr> operands);
// The normal form of a min, max or broadcast of one or more arguments.
DimExpr choose(Kind kind, std::span<const DimExpr> arguments);

// Whether `part` is `expr` or occurs anywhere in it.
bool contains(DimExpr expr, DimExpr part);

// Remembers a costly pure function of two expressions. Keep one for each thread.
template <typename Result>
class PairCache {
 public:
  template <typename Compute>
  Result get(DimExpr a, DimExpr b, const Compute& compute) {
    if (const auto known = results_.find({a, b}); known != results_.end()) return known->second;
    const Result result = compute();
    results_.emplace(Key{a, b}, result);
    return result;
  }

 private:
  using Key = std::pair<DimExpr, DimExpr>;
  struct Hash {
    size_t operator()(const Key& key) const { return key.first.hash() * 31 + key.second.hash(); }
  };
  std::unordered_map<Key, Result, Hash> results_;
};

}  // namespace symbolic
}  // namespace pirc
