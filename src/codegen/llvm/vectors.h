// Fits vectors of any width to the instructions that take just one.
#pragma once

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/llvm/arithmetic.h"

namespace pirc::lowering {

inline int lanesIn(const llvm::Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

// `lanes` lanes from `first` on, always as a vector. Those past the end are 0.
inline llvm::Value* partOf(IrBuilder& ir, llvm::Value* value, int first, int lanes) {
  if (!value->getType()->isVectorTy()) value = ir.CreateVectorSplat(1, value);
  if (first == 0 && lanes == lanesIn(value)) return value;
  llvm::SmallVector<int> picks;
  for (int lane = first; lane < first + lanes; ++lane) {
    picks.push_back(std::min(lane, lanesIn(value)));
  }
  return ir.CreateShuffleVector(value, llvm::Constant::getNullValue(value->getType()), picks);
}

// A value of `lanes` lanes, from parts of `narrowest` to `widest` that `part(first, lanes)` gives.
template <typename Part>
llvm::Value* byParts(IrBuilder& ir, int lanes, int narrowest, int widest, const Part& part) {
  const int each = std::clamp(lanes, narrowest, widest);
  llvm::SmallVector<llvm::Value*> parts;
  for (int first = 0; first < lanes; first += each) parts.push_back(part(first, each));
  llvm::Value* whole = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts);
  return lanes == 1 ? ir.CreateExtractElement(whole, uint64_t{0}) : partOf(ir, whole, 0, lanes);
}

}  // namespace pirc::lowering
