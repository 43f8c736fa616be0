// Which float32 values of a program can be rounded to 16 bits. The answer follows from the
// program's structure, and never from the contents of its weights.
#pragma once

#include "analysis/flat_graph.h"
#include "analysis/intervals.h"
#include "target/target.h"

namespace pirc {

// How many of the op's first operands the target rounds anyway. On a GPU they are those of a matmul
// or dense convolution, and the query, key and value of attention. On a CPU, `round-factors` chose.
size_t roundedOperands(const Operation& op, const Target& target);

class NarrowValues {
 public:
  NarrowValues(const Block& body, const Target& target);

  // Whether the value is of about the size of a layer's results. Masks, sums, squares, exponentials
  // and coordinates are not, nor is an input unless it is a factor.
  bool isInRange(const Value* value) const;
  // Whether it reaches something that needs all its digits, before any contraction or norm does:
  // an output, state, a loop's values, a call, a comparison, a rounding, a phase or a softmax.
  bool isSensitive(const Value* value) const { return sensitive_.contains(graph_.source(value)); }
  // Whether it is a learned matrix whose rows are looked up.
  bool isTable(const Value* value) const { return tables_.contains(graph_.source(value)); }

 private:
  // The last four are the steps by which a norm finds its scale.
  enum class Role { Other, Constant, Weight, Square, Variance, Deviation, InverseDeviation };

  struct Facts {
    Role role = Role::Other;
    // What it spans if activations and weights have their nominal sizes.
    RealInterval interval;
  };

  void findFactors();
  void findFacts();
  void findSensitiveValues();

  Facts factsOf(const Operation& op, size_t operand) const;
  Role roleOf(const Operation& op) const;
  RealInterval nominalIntervalOf(const Operation& op) const;
  RealInterval elementwiseIntervalOf(const Operation& op, ScalarOp scalarOp) const;
  bool normalizes(const Operation& op) const;
  bool isLayer(const Operation& op) const;
  bool needsAllDigits(const Operation& op, size_t operand) const;

  FlatGraph graph_;
  const Target& target_;
  std::unordered_set<const Value*> factors_, sensitive_, tables_;
  std::unordered_map<const Value*, Facts> facts_;
};

}  // namespace pirc
