// Where each value of a fused program lives.
#pragma once

#include <unordered_map>

#include "ir/program.h"

namespace pirc {

struct Buffer {
  enum class Kind { Input, Output, Weight, Scratch };
  Kind kind;
  // Of an input or output, its position; of a weight, its offset in bytes among all weights.
  int64_t place = 0;
  DimExpr bytes;
  // The first and last kernel that touch it, counted in program order.
  int firstUse = -1;
  int lastUse = -1;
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
  std::vector<const Operation*> kernels;
  std::string weights;
};

BufferAssignment assignBuffers(const Program& program);

}  // namespace pirc
