// What follows from a list of conditions. Internal to this library.
//
// Every fact is implied by the conditions assumed, but the facts may say less than those do. So
// they serve to simplify and to prove, while the checks are made from the conditions themselves.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "symbolic/polynomial.h"
#include "symbolic/shape_context.h"
#include "symbolic/value_set.h"

namespace pirc::symbolic {

struct SymbolFacts {
  DimExpr declared;
  bool isInput = true;
  size_t order = 0;  // of declaration

  std::shared_ptr<const ValueSet> values;
  DimExpr form;  // the symbol with the range and congruence of `values`, or its one value
  bool eliminated = false;   // if so, `form` is an expression in other symbols
  std::vector<Rule> solved;  // the conditions behind `values`
  std::string lowerSource, upperSource, lastSource;
};

class Facts {
 public:
  void declare(const SymbolInfo& info);
  // Null if no symbol of that name was declared.
  const SymbolFacts* find(std::string_view name) const;
  const SymbolFacts* find(DimExpr symbol) const { return find(symbol.name()); }

  // Returns false on a contradiction, after which the facts are of no further use.
  [[nodiscard]] bool assume(const Rule& rule);
  // Grows whenever `simplify` may start to give other answers.
  int version() const { return version_; }

  DimExpr simplify(DimExpr expr) const;
  // An equivalent without the parts that the facts settle; an empty `and` or `or` if they all do.
  Condition simplify(const Condition& condition) const;
  bool proves(const Condition& condition) const;

 private:
  // A monomial that equals `value`, and does not occur in it.
  struct Rewrite {
    DimExpr monomial;
    DimExpr value;
    std::string source;
  };
  using Queue = std::deque<Rule>;
  enum class Narrowing { NotSolved, Done, Reformed, Contradiction };

  // Using the facts: facts_simplify.cpp
  DimExpr simplify(DimExpr expr, Substitution& done, int rewritesLeft) const;
  DimExpr applyRewrites(DimExpr expr) const;
  void dropBeatenArguments(Kind kind, Dims& arguments) const;
  Condition withSimpleSides(const Condition& comparison) const;
  Condition simplifyParts(const Condition& condition) const;
  std::optional<bool> truthOf(const Condition& simplified) const;
  bool followsFromOpen(const Condition& goal) const;
  const SymbolFacts* onlySymbolOf(const Condition& condition) const;

  // Adding to them: facts_learn.cpp
  bool learn(const Rule& given, Queue& queue);
  Narrowing narrow(const Rule& rule, Queue& queue);
  bool eliminateSymbol(const Rule& equation, Queue& queue);
  bool mayReplace(const SymbolFacts& symbol, DimExpr value) const;
  bool addRewrite(const Rule& equation, Queue& queue);
  // Takes back the open conditions and rewrites that mention `changed`, to be learnt again.
  void revisit(DimExpr changed, Queue& queue);

  std::map<std::string, SymbolFacts, std::less<>> symbols_;
  std::vector<Rewrite> rewrites_;
  std::vector<Rule> open_;  // the conditions that are neither solved nor rewrites
  int version_ = 0;
};

}  // namespace pirc::symbolic
