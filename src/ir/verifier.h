#pragma once

#include <functional>

#include "ir/program.h"

namespace pirc {

// An op's own check of its operands, attributes and regions. It throws an InputError.
struct Verify {
  std::function<void(const Operation&)> check;
};

// Checks the invariants of operation.h and each op's own. Throws an InputError that names the op.
void verify(const Program& program);

// For use in a Verify: exactly `count` operands, none absent.
void expectOperands(const Operation& op, size_t count);

}  // namespace pirc
