// All that the host code of a model does: which kernels it launches, on what memory.
#pragma once

#include <optional>

#include "passes/memory_plan.h"

namespace pirc {

// One kernel or call of the program.
struct Step {
  const Operation* kernel;
  // Those of its operands, and then of its result.
  std::vector<View> views;
  // For profiles and messages.
  std::string kind, source;
  DimExpr flops, bytes;
};

Step stepFor(const Operation& kernel, const BufferAssignment& assignment);

// A step in one instruction set.
struct KernelCall {
  std::string symbol;
  Dims sizes;
  DimExpr tasks;
};

struct HostProgram {
  const Program& program;
  std::string name;
  const BufferAssignment& assignment;
  // Without one, each intermediate is acquired by itself.
  std::optional<MemoryPlan> memoryPlan;
  std::vector<Step> steps;
  // For each instruction set of the target, a call for each step.
  std::vector<std::vector<KernelCall>> calls;
};

}  // namespace pirc
