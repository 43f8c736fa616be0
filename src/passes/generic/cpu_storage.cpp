#include "passes/generic/cpu_storage.h"

#include "analysis/typical_sizes.h"
#include "ops/builtin.h"
#include "ops/composite.h"
#include "ops/kernel.h"
#include "ops/layout.h"
#include "ops/prim.h"
#include "ops/prim/rounded_factors.h"
#include "ops/prim/winograd.h"
#include "passes/generic/kernel_groups.h"
#include "support/text.h"

namespace pirc {
namespace {

using UseTest = bool (*)(const Operation& user, const Value* operand);

// Looks into kernels and chains. A composite's kernel counts as the user.
bool anyUse(const Value* value, UseTest test) {
  return std::ranges::any_of(value->users(), [&](const Operation* user) {
    if (!user->is(kKernelOp) || compositeIn(*user) != nullptr) return test(*user, value);
    const Values& arguments = kernelBody(*user).arguments();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (user->operand(i) == value && anyUse(arguments[i], test)) return true;
    }
    return false;
  });
}

bool isOnlyLeftFactor(const Operation& contraction, const Value* operand) {
  return !contains(std::span(contraction.operands()).subspan(1), operand);
}

bool readsOnlyFloat32(const Operation& user, const Value* operand) {
  if (!prim::isContraction(user)) return false;
  const bool widensLeft =
      user.is(prim::kDepthwiseConv) || user.is(prim::kWinogradConv) || prim::roundsLeft(user);
  return !widensLeft || !isOnlyLeftFactor(user, operand);
}

// An op that passes the memory on reads nothing. Its result is asked about by itself.
bool readsUnrounded(const Operation& user, const Value* operand) {
  if (prim::isContraction(user)) return !prim::roundsLeft(user) || !isOnlyLeftFactor(user, operand);
  const bool isInKernel = operand->definingOp() == nullptr;
  return isInKernel || !(user.is(prim::kConcat) || user.is(kYieldOp) || isAlias(user));
}

// A softmax keeps its exponentials in its result's memory while it sums them.
bool sumsExponentials(const Operation& op) {
  return op.is(prim::kReduce) && prim::scalarOpOf(op.operand(0)->definingOp()) == ScalarOp::Exp;
}

bool multipliesBFloat16(const InstructionSet& set) {
  using enum DType;
  return set.core.unit.features.dotProductFor({BFloat16, BFloat16, Float32}).has_value();
}

}  // namespace

CpuStorage::CpuStorage(const Program& program, const Target& target)
    : typical_(typicalSizes(program)),
      hasInstructions_(std::ranges::all_of(target.instructionSets, multipliesBFloat16)),
      cacheBytes_(target.caches().secondLevel) {}

bool CpuStorage::needsFloat32(const Value* value) {
  const Operation* writer = value->definingOp();
  return (writer != nullptr && findInKernel(*writer, sumsExponentials) != nullptr) ||
         anyUse(value, readsOnlyFloat32);
}

// The prefetches hide most of the third level's latency, and a depthwise convolution takes a third
// longer to widen its input. Rounding takes six instructions where the CPU has none for it.
bool CpuStorage::outgrowsCache(const Value* value) const {
  double bytes = sizeof(float);
  for (const DimExpr size : value->type.shape) {
    bytes *= static_cast<double>(evaluate(size, typical_));
  }
  return bytes > static_cast<double>(cacheBytes_ * (hasInstructions_ ? 1 : 2));
}

bool CpuStorage::isRoundedByReaders(const Value* value) const {
  return hasInstructions_ && !anyUse(value, readsUnrounded);
}

}  // namespace pirc
