// Values that last from one run to the next. Each has a slot in the context, known by its name.
//
//   state.read(initial) {name, varying}   the slot's value when the run began; `initial` is a
//                                         constant, and gives it before the first run
//   state.read() {name, dtype, shape,     the same for state that starts as zeros. Its sizes are
//                 first_shape}            symbols of the same kind as an input's, and so are known
//                                         before the run
//   state.write(value) {name}             what the slot holds once the run has succeeded
//
// Both stand in the program's own block. A slot has one read, and at most one write. It is like a
// loop value whose iterations are the runs. In the first form each size that a run can change is a
// data symbol, and inference lists those axes in `varying`.
#pragma once

#include <map>

#include "ops/builder.h"

namespace pirc {

inline constexpr std::string_view kReadStateOp = "state.read";
inline constexpr std::string_view kWriteStateOp = "state.write";

void registerStateOps(OpRegistry& registry);

// The attributes of a read or a write.
struct StateSpec {
  std::string name;
  Ints varying;  // of a read with an operand

  // Of a read without one.
  struct Zeros {
    DType dtype;
    Dims shape;       // each size is a constant or a bare symbol, as an input's is declared
    Dims firstShape;  // in the symbols of the inputs
  };
  std::optional<Zeros> zeros;

  static StateSpec of(const Operation& op);
  Attributes attributes() const;
};

struct StateSlot {
  std::string name;
  Operation* read;
  Operation* write;  // null if only the caller changes it
};

// In the order of their reads. It walks the whole program, and throws an InputError if the ops do
// not pair up.
std::vector<StateSlot> stateOf(const Program& program);

// By axis, the data symbols to which a read gives their values.
std::map<int64_t, DimExpr> varyingSizes(const Operation& read, const ShapeContext& shapes);
// As the caller sees it: each size is a constant or a symbol.
Type declaredType(const StateSlot& slot, const ShapeContext& shapes);

// Before inference, finds the axes that vary.
void widenState(Program& program);
// After it, checks that each write fits its slot.
void checkStateWrites(Program& program);

}  // namespace pirc
