// The arithmetic that both forms of the attention kernel share. Each goes through the keys block by
// block, and keeps a reference that follows the largest score of each row:
//
//   weights = exp(scores - reference)
//   totals  = totals * exp(earlier reference - reference) + weights * values
//   result  = totals / the sum of the weights
#pragma once

#include "codegen/cpu/attention/attention_task.h"

namespace pirc::cpu {

// An array of 32-bit words in scratch memory.
class ScratchWords {
 public:
  ScratchWords() = default;
  // It lies after the `used` words that one form has taken so far. The forms share the memory.
  ScratchWords(loop::Builder& builder, int64_t& used, int64_t count);

  loop::Address at(DimExpr offset) const;
  loop::Ref load(DimExpr offset, int lanes = 1, DType dtype = DType::Float32) const;
  void store(loop::Ref value, DimExpr offset) const;
  void fill(double value, DimExpr offset, int lanes = 1) const;

 private:
  loop::Builder* builder_ = nullptr;
  loop::Ref memory_ = loop::kNone;
  int64_t first_ = 0;
};

// Adds the products of a scalar with a vector. An int32 is a pair of bfloat16s.
loop::Ref multiplyAdd(loop::Builder& builder, loop::Ref a, loop::Ref b, loop::Ref sums);

// The sums of a register tile, by column and then by vector.
class TileSums {
 public:
  TileSums(loop::Builder& builder, int lanes, int count);

  // Adds the product of each vector with each column.
  void add(const loop::Refs& vectors, const std::function<loop::Ref(int column)>& columnAt) const;
  loop::Refs results() const;

 private:
  loop::Builder& builder_;
  loop::Refs sums_;
};

class OnlineSoftmax {
 public:
  OnlineSoftmax(loop::Builder& builder, const prim::Attention& op) : builder_(builder), op_(op) {}

  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr double kFirstReference = std::numeric_limits<float>::lowest();
  // Up to here the totals add at most 256 blocks, and need no compensation; see long_sums.h.
  static constexpr int64_t kMostPlainKeys = 16384;

  // The condition is 0 or 1, and kNone if the values are added.
  loop::Ref masked(loop::Ref scores, loop::Ref condition, loop::Ref values) const;
  // What the causal mask makes of the scores that it hides.
  loop::Ref hidden(loop::Ref scores) const;

  // The next reference. `largest` may ignore a NaN, which reaches the totals through its weight.
  loop::Ref follow(loop::Ref reference, loop::Ref largest) const;
  // The factor that brings totals from one reference to a later one.
  loop::Ref rescaling(loop::Ref before, loop::Ref after) const;
  loop::Ref weights(loop::Ref scores, loop::Ref references) const;
  // The factor that makes results of the totals.
  loop::Ref normalizer(loop::Ref sumOfWeights) const;

  static bool mayBeLong(const prim::Attention& op) { return op.keys.range().max > kMostPlainKeys; }
  // Runs `body` if the keys are so many that the totals are carried into compensated ones.
  void ifLong(const loop::Builder::Body& body) const;
  // Moves the totals, which have been rescaled, to the carried ones. What is rounded off stays.
  void carry(const ScratchWords& totals, const ScratchWords& carried, DimExpr offset,
             loop::Ref rescaling, int lanes) const;

 private:
  loop::Ref real(double value) const { return builder_.real(DType::Float32, value); }
  loop::Ref unitExponent() const;

  loop::Builder& builder_;
  const prim::Attention& op_;
};

}  // namespace pirc::cpu
