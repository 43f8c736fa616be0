// The loop nests of the CPU.
#pragma once

#include "codegen/body/scalar_body.h"
#include "codegen/cpu/loop/builder.h"
#include "target/instruction_set.h"

namespace pirc::cpu {

struct ScheduledKernel {
  loop::Kernel code;
  // The arguments that follow the pointers to the operands and the result.
  Dims sizes;
  DimExpr tasks;
  // See `loop::Builder::grain`.
  DimExpr grain;
};

// The views are those of the kernel's operands, of its result, and of its partial results if it has
// any. Those are merged by a second kernel.
std::vector<ScheduledKernel> schedule(const Operation& kernel, std::span<const View> views,
                                      const Core& core);

// What the schedules below start from. Each builds the loops, and returns the number of tasks.
struct Scheduling {
  const Operation& kernel;
  std::span<const View> views;
  VectorUnit unit;
  ScalarBody body;
  loop::Builder& builder;
  Caches caches;
  // If the contraction reads a ring buffer, the rows that it holds; see analysis/row_ring.h.
  std::optional<int64_t> ringRows;

  int resultBuffer() const { return static_cast<int>(views.size()) - 1; }
};

// Elementwise ops, index maps and reductions.
DimExpr scheduleMap(Scheduling& scheduling);
// A packed contraction and its epilogue.
DimExpr scheduleContraction(Scheduling& scheduling);
DimExpr scheduleWinograd(Scheduling& scheduling);
// Builds nothing unless the contraction is one that the algorithm computes exactly, and faster.
std::optional<DimExpr> scheduleIntegerWinograd(Scheduling& scheduling);
DimExpr scheduleChain(const Operation& kernel, std::span<const View> views, const Core& core,
                      loop::Builder& builder);

}  // namespace pirc::cpu
