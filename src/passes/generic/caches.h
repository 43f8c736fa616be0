// The passes for tensors that grow from run to run, or from one iteration to the next.
#pragma once

#include "ir/program.h"
#include "target/target.h"

namespace pirc {

// Stops computing and copying what a loop or a branch passes on if nothing ever reads it. Paddle
// makes a loop value of each local variable, so one cache may be passed on under several names.
//   yield(x), for a result and an argument that are not read  ->  yield(unread())
void dropUnread(Program& program);

// Moves the casts and transposes around a concat off the slot's or loop's value that it extends.
//   cast(concat(cast(old), new))  ->  concat(old, cast(new))
void exposeCaches(Program& program);

// Multiplies a few rows by such a concat without packing it. Where only the run knows the number of
// rows, a CPU gets a branch with both forms. It comes before `packWeights`.
//   matmul(row, concat(old, new))  ->  reduce(broadcast(row) * concat(old, new))
void multiplyCaches(Program& program, const Target& target);

// Where a slot or a loop value is only ever extended at the end of one axis, keeps it in a store
// with spare capacity, as ops/cache.h describes. The concats may lie in branches and inner loops.
//   state.write(concat(old, new))  ->  state.write(close(update_slice(reserve(open(old)), new)))
void growInPlace(Program& program);

}  // namespace pirc
