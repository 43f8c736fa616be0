// The CPU's schedules for composites.
#pragma once

#include "codegen/cpu/loop/builder.h"
#include "plan/buffers.h"
#include "target/instruction_set.h"

namespace pirc::cpu {

// Whether a schedule takes this instance of a composite. The answer holds for every instruction
// set, since those of one object share their passes.
bool hasSchedule(const Operation& composite);

// A kernel that is one composite.
struct CompositeKernel {
  const Operation& kernel;
  // Those of the kernel's operands, and then of its result. Any strides can occur.
  std::span<const View> views;
  const Core& core;
  loop::Builder& builder;

  const Operation& composite() const;
  // The argument that follows those of the views, if there are partial results.
  loop::Ref partials() const { return builder.buffer(static_cast<int>(views.size())); }
};

// Builds the loops, and returns the number of tasks.
DimExpr scheduleComposite(const CompositeKernel& kernel);

// Tasks that share a result store their parts of it in a temporary buffer, and a second kernel with
// the same arguments merges those. This is the size of that buffer, and 0 for most kernels.
DimExpr bytesOfPartials(const Operation& kernel);
DimExpr scheduleMerge(const CompositeKernel& kernel);

}  // namespace pirc::cpu
