// The running value of a reduction or contraction, in loop IR.
#pragma once

#include <limits>

#include "codegen/long_sums.h"
#include "codegen/loop_builder.h"

namespace pirc::cpu {

class Accumulator {
 public:
  // Only a float sum can be `inBlocks`; see long_sums.h.
  Accumulator(loop::Builder& builder, loop::Ref initial, bool inBlocks)
      : builder_(builder),
        partial_(builder.variable(initial)),
        total_(inBlocks ? builder.variable(builder.zero(builder.typeOf(initial))) : loop::kNone) {}

  loop::Ref get() const { return builder_.get(partial_); }
  void set(loop::Ref value) const { builder_.set(partial_, value); }

  // Ends a block. Beside a total that is not finite, nothing was rounded off.
  void carry() const {
    using enum ScalarOp;
    const loop::Ref before = builder_.get(total_), partial = get();
    const loop::ValueType type = builder_.typeOf(partial);
    const loop::Ref after = builder_.apply(Add, {before, partial});
    const loop::Ref lost = builder_.apply(Add, {builder_.apply(Sub, {before, after}), partial});
    const loop::Ref infinity = builder_.real(type.dtype, std::numeric_limits<double>::infinity());
    const loop::Ref isFinite = builder_.apply(Less, {builder_.apply(Abs, {lost}), infinity});
    builder_.set(total_, after);
    set(builder_.apply(Select, {isFinite, lost, builder_.zero(type)}));
  }

  loop::Ref result() const {
    if (total_ == loop::kNone) return get();
    return builder_.apply(ScalarOp::Add, {builder_.get(total_), get()});
  }

 private:
  loop::Builder& builder_;
  loop::Ref partial_, total_;
};

}  // namespace pirc::cpu
