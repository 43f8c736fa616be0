// How one CPU multiplies 8-bit or bfloat16 factors. Where it has no dot product for them, both are
// first widened to a type that it does multiply quickly. That changes no sum of integers.
#pragma once

#include "codegen/body/contraction.h"
#include "codegen/cpu/loop/builder.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

class Multiplier {
 public:
  // `mayUseMatrices` says that the rows and the columns come in pairs.
  Multiplier(const Contraction& contraction, const VectorUnit& unit, bool mayUseMatrices);

  DType leftType() const { return operands_.left; }
  // The types in which the factors are loaded for an instruction. Those of bfloat16 are its bits.
  DType inputType() const { return asLoaded(operands_.left); }
  DType weightType() const { return asLoaded(operands_.right); }
  // The products that one instruction adds to each sum.
  int depth() const { return depth_; }
  // The steps along the depth that `arrange` covers at once.
  int stride() const { return std::max(depth_, interleave_); }
  bool ofMatrices() const { return form_ == DotProduct::Form::Matrices; }
  bool needsTemporary() const { return form_ != DotProduct::Form::Fused && !ofMatrices(); }
  // NEON multiplies by one lane of a register, so one load can bring the inputs of several steps.
  int mostInputsInLoad() const { return picksLanes_ && !ofMatrices() ? 4 : 1; }
  bool widens() const { return operands_.right != stored_.right; }
  // A CPU that multiplies only inputs of the other sign gets them with the top bit flipped. That
  // adds to each what a flipped 0 is, and so to each sum what inputs of 0 would give.
  bool flipsSign() const { return !widens() && operands_.left != stored_.left; }
  // Whether the factors must be brought into another form than that of memory.
  bool rearranges() const { return widens() || ofMatrices(); }

  // In the type `leftType()`.
  loop::Ref convertInput(loop::Builder& builder, loop::Ref input) const;
  // `words` holds `stride()` steps of one vector's weights, as int32s for each group of interleaved
  // rows. The result has the operand for each instruction's depth, or for each pair of columns.
  loop::Refs arrange(loop::Builder& builder, const loop::Refs& words) const;
  // The inputs of `count` instructions that follow one another along the depth.
  loop::Refs loadInputs(loop::Builder& builder, loop::Address at, int count) const;
  loop::Ref multiplyAdd(loop::Builder& builder, loop::Ref sums, loop::Ref input,
                        loop::Ref weights) const;

 private:
  static DType asLoaded(DType dtype) { return isHalf(dtype) ? DType::Int16 : dtype; }
  loop::Ref widenedPart(loop::Builder& builder, loop::Ref words, int part) const;

  ContractionTypes stored_, operands_;
  int interleave_;
  bool picksLanes_;
  int depth_ = 1;
  DotProduct::Form form_ = DotProduct::Form::Fused;
};

}  // namespace pirc::cpu
