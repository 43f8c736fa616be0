// How one CPU multiplies a group's levels by rounded inputs. Every form gives the exact sum.
#pragma once

#include "codegen/cpu/loop/builder.h"
#include "ops/prim/groups.h"
#include "target/vector_unit.h"

namespace pirc::cpu {

// A step is one instruction for each digit. It takes a 32-bit word of inputs, and one of weights
// for each lane.
class GroupMultiplier {
 public:
  GroupMultiplier(prim::GroupFormat format, const VectorUnit& unit);

  const prim::GroupFormat& format() const { return format_; }
  // The whole number to which the largest magnitude of a group of inputs is rounded.
  int largestInput() const { return format_.bits() == 4 ? INT8_MAX : INT8_MAX << 8; }
  // Arm multiplies bytes four times as fast as int16s, so there such an input is two bytes.
  int digits() const { return inputType_ == DType::Int8 && format_.bits() == 8 ? 2 : 1; }
  int64_t steps() const { return format_.size * static_cast<int64_t>(sizeOf(inputType_)) / 4; }
  // x86 needs one factor unsigned, so this is added to each level. A sum must then start from minus
  // this times the sum of its inputs.
  int64_t levelOffset() const {
    return weightType_ == DType::UInt8 ? prim::GroupFormat::kLargestLevel : 0;
  }

  // From int32s whose low bits are rounded inputs, to the words of each digit.
  loop::Refs arrangeInputs(loop::Builder& builder, loop::Ref inputs) const;

  // Of a group's codes.
  int64_t words() const { return format_.groupBytes() / prim::GroupFormat::kWordBytes; }
  // A word of codes holds the weights of several steps, which are its parts.
  int parts() const { return static_cast<int>(steps() / words()); }
  DimExpr stepOf(DimExpr word, int part) const;
  loop::Refs unpack(loop::Builder& builder, loop::Ref codes) const;

  // Without a dot product of bytes, x86 adds the products of two parts as int16s first.
  int partsAtOnce() const { return form_ == DotProduct::Form::ThreeSteps ? 2 : 1; }
  // Takes an input and weights for each of those.
  loop::Ref multiplyAdd(loop::Builder& builder, loop::Ref sums, const loop::Refs& inputs,
                        const loop::Refs& weights) const;
  // From the sums of each digit.
  loop::Ref total(loop::Builder& builder, std::span<const loop::Ref> sums) const;

 private:
  prim::GroupFormat format_;
  DType inputType_ = DType::Int16, weightType_ = DType::Int16;
  DotProduct::Form form_ = DotProduct::Form::Fused;
};

}  // namespace pirc::cpu
