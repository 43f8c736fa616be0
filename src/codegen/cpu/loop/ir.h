// The loop IR: structured loops over explicit vectors. A kernel in it knows neither tensors nor
// symbols, only its arguments, so two kernels are interchangeable if they print alike.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/scalar_op.h"
#include "target/caches.h"

namespace pirc::loop {

// An instruction, and the value that it gives.
using Ref = int;
inline constexpr Ref kNone = -1;

struct ValueType {
  DType dtype = DType::Int64;
  int lanes = 1;
  bool isPointer = false;
  auto operator<=>(const ValueType&) const = default;
};
inline constexpr ValueType kIndexType = {};
inline constexpr ValueType kPointerType = {.isPointer = true};

// What a dot product knows of its factors beyond their types.
enum class Factors {
  Plain,
  Bfloat16Bits,  // they are int16s that hold those
  SmallPairs,    // each two neighbouring products sum within an int16
};

enum class Cache { First = 1, Second };

// `n` is the instruction's immediate. A `count` operand says how many lanes, from the first, touch
// memory; without one, all do. The other lanes of a load are 0.
enum class Opcode {
  Argument,   // the kernel's nth
  FirstTask,  // of this call
  EndTask,
  Constant,  // n is the integer, or the bits of a double
  Apply,     // a ScalarOp, lane by lane
  // (sums, a, b): `b` has some factors for each lane of the sums, side by side. `a` has as many, or
  // those of just one lane, which all share. Their products are added in the type of the sums. n is
  // a `Factors`.
  Dot,
  // Likewise, but `a` holds two rows, and `b` two columns. The four sums go row by row.
  MatrixDot,
  Quotient,  // (a, b), where both are >= 0; any value if b is 0
  Within,    // (a, b): 0 <= a < b, where b >= 0
  Offset,    // (pointer, index): index * n bytes further
  Zeros,     // points at n zero bytes
  Scratch,   // points at n bytes that are this call's own, and start a cache line
  Splat,     // (scalar)
  Pack,      // (a scalar for each lane)
  Extract,   // (vector): as many lanes as the result has, from the nth
  Shuffle,   // (a, b): the `picks` among the lanes of both
  Lookup,    // (bytes): for each, the one of the 16 `picks` that it counts to
  Pin,       // (value): the same, but computed here, in order with other pins and with memory
  Load,      // (pointer, count?), n bytes past the pointer
  Store,     // (value, pointer, count?), likewise
  Prefetch,  // (pointer), into the cache of level n; the address may be anywhere
  Require,   // (condition, count?): the kernel goes on, but fails in the end unless it holds
  Variable,
  Get,   // (variable)
  Set,   // (variable, value)
  Loop,  // (begin, end) in steps of n; gives the counter
  If,    // (condition)
};

struct Computation {
  Opcode opcode;
  ValueType type;
  std::vector<Ref> operands;
  int64_t immediate = 0;
  ScalarOp scalarOp = ScalarOp::Copy;
  std::vector<int> picks;
  auto operator<=>(const Computation&) const = default;
};

struct Instruction : Computation {
  std::vector<Ref> body;       // of a Loop or an If
  std::vector<Ref> otherwise;  // of an If
};

struct Kernel {
  std::vector<Instruction> instructions;
  std::vector<Ref> body;

  std::string str() const;
};

}  // namespace pirc::loop
