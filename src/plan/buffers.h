// Where each value of a fused program lives.
#pragma once

#include <unordered_map>

#include "ops/kernel.h"
#include "support/rope.h"

namespace pirc {

struct Buffer {
  enum class Kind {
    Input,
    Output,
    Weight,
    Scratch,   // has a place in the workspace
    Borrowed,  // from the context's pool, because data decides its size or it escapes
    State,     // what a slot held when the run began
    Cache,     // the store of a tensor that a loop extends, from the context's pool
    Generator,
  };
  Kind kind;
  // Of an input, output or slot, its position; of a weight, its offset in bytes among all weights.
  int64_t place = 0;
  DimExpr bytes;
  // The first and last op that touch it, counted in program order. A use inside a branch or a loop
  // lasts until its end.
  int firstUse = -1;
  int lastUse = -1;
  // The op of its own block after which it is dead. Null if nothing uses it.
  const Operation* lastUser = nullptr;
  // How many branches and loops enclose it.
  size_t depth = 0;
  // Whether it ends by becoming a loop value, the result of a branch, or a slot's next value.
  bool escapes = false;
  // Of state: the first op that changes it or lets it escape, if any.
  const Operation* firstWriter = nullptr;
  // Of a store, which may be a slot's: the axis that has spare capacity. Such a buffer moves when
  // it grows, and stays the same buffer in the branches and loops that pass it on.
  std::optional<int64_t> growingAxis;
};

// A value within a buffer. Offset and strides count elements.
struct View {
  int buffer = -1;
  DType dtype = DType::Float32;
  DimExpr offset;
  Dims strides;
  Ints order;  // of the axes in memory, outermost first
};

// Vectors of any width stay within one cache line.
inline constexpr int64_t kBufferAlignment = 64;

struct BufferAssignment {
  std::vector<Buffer> buffers;
  std::unordered_map<const Value*, View> views;
  std::vector<const Operation*> kernels;  // and calls
  Rope weights;

  // For each kernel, what a buffer would be that it alone uses.
  std::vector<Buffer> lifetimes;
  // Adds such a buffer, and gives its index.
  int addTemporary(const Program& program, size_t kernel, DimExpr bytes);
};

BufferAssignment assignBuffers(const Program& program);

}  // namespace pirc
