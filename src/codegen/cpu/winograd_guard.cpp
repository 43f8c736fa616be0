#include "codegen/cpu/winograd_guard.h"

namespace pirc::cpu {

loop::Refs WinogradGuard::leastOfPairs(const loop::Refs& magnitudes) {
  loop::Refs sums;
  for (size_t i = 0; i + 3 < magnitudes.size(); i += 2) {
    const loop::Ref shared = builder_.apply(ScalarOp::Add, {magnitudes[i + 1], magnitudes[i + 2]});
    const loop::Ref own = builder_.apply(ScalarOp::Min, {magnitudes[i], magnitudes[i + 3]});
    sums.push_back(builder_.apply(ScalarOp::Add, {shared, own}));
  }
  return sums;
}

loop::Ref WinogradGuard::error(loop::Ref energy, loop::Ref scale, loop::Ref size) {
  using enum ScalarOp;
  // A bound for the worst case, in which every rounding goes the same way, would refuse all
  // patches. These factors are twice the most seen on spikes and noise through random filters.
  constexpr double kForProducts = 10, kForSums = 2.5;
  // What squares that underflowed may have added. A patch of zeros is exact, though.
  constexpr double kUnderflow = 1e-15;
  const loop::Ref lost =
      builder_.apply(Select, {builder_.apply(Equal, {size, real(0)}), real(0), real(kUnderflow)});
  const loop::Ref norm = builder_.apply(Add, {builder_.apply(Sqrt, {energy}), lost});
  return builder_.apply(MulAdd, {norm, builder_.apply(Mul, {scale, real(kForProducts)}),
                                 builder_.apply(Mul, {size, real(kForSums)})});
}

loop::Ref WinogradGuard::allows(loop::Ref error, loop::Ref magnitudes) {
  using enum ScalarOp;
  constexpr double kTolerance = 1e-4, kRoundoff = 0x1p-24;
  // Training leaves dead channels with weights near the smallest float. Errors below 1e-31 are
  // not worth a direct convolution.
  constexpr double kNegligible = 1e-24;
  // Past this, the direct sum may overflow where the transformed one does not.
  constexpr double kHuge = 1e35;
  const loop::Ref room =
      builder_.apply(MulAdd, {magnitudes, real(kTolerance / kRoundoff), real(kNegligible)});
  return builder_.apply(LessEqual, {error, builder_.apply(Min, {room, real(kHuge)})});
}

}  // namespace pirc::cpu
