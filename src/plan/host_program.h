// All that the host code of a model does: which kernels it launches, on what memory.
#pragma once

#include <optional>

#include "ops/call.h"
#include "plan/memory_plan.h"

namespace pirc {

// One kernel or call of the program.
struct Step {
  const Operation* kernel;
  // Those of its operands, and then of its results. A CPU's schedule may add a temporary buffer.
  std::vector<View> views;
  // For profiles and messages.
  std::string kind, source;
  DimExpr flops, bytes;
};

struct KernelCall;

// One of several launches that carry out a step together, with its own buffers and alternatives.
struct PartialStep {
  std::vector<View> views;
  std::vector<KernelCall> calls;
};

// A step in one instruction set, or on a GPU.
struct KernelCall {
  std::string symbol;
  Dims sizes;
  DimExpr tasks;
  Condition condition;
  // On a GPU, one of its functions stands for the symbol, and a task is a block of threads.
  int64_t function = 0;
  DimExpr threads;
  // How often it is launched in a row; at least once.
  DimExpr launches = 1;
  // Launched in turn, after the call's own tasks if it has any. On a CPU, one thread runs them.
  std::vector<PartialStep> parts;
  // On a CPU; see `pirc_launch`.
  DimExpr grain = 1;
};

// Among the sizes of such a call, it counts the launches from 0. It is part of no other size.
inline DimExpr launchNumber() { return DimExpr::symbol("launch number", {0, Range::kNoMax}); }

// For each step, its alternatives. The first whose condition holds is launched, or else the last.
using StepCalls = std::vector<std::vector<KernelCall>>;

// A kernel in one of the modules, or else a library that the runtime calls.
struct DeviceFunction {
  std::string name;
  int64_t module = 0;
  std::optional<RuntimeKernel> library;
};

// All the modules, for one architecture.
struct DeviceImage {
  int architecture;
  bool isPtx;
  std::vector<std::string> modules;
};

struct DeviceCode {
  int toolkit;  // 13000 for CUDA 13.0
  bool allowsTf32 = false;
  std::vector<DeviceFunction> functions;
  std::vector<DeviceImage> images;  // the oldest first
  // Each like `kernel3 on sm_80`.
  std::vector<std::string> spilling;
};

struct HostProgram {
  const Program& program;
  std::string name;
  BufferAssignment& assignment;
  // Without one, each intermediate is acquired by itself.
  std::optional<MemoryPlan> memoryPlan;
  std::vector<Step> steps;
  // For each instruction set of the target.
  std::vector<StepCalls> calls;
  std::optional<DeviceCode> device;
  // The most that any kernel uses.
  int64_t scratchBytes = 0;
};

}  // namespace pirc
