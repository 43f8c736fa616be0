#pragma once

#include "ir/program.h"

namespace pirc::quantizer {

// What reading the program's text would give, with inferred shapes. The constants are shared.
// `copies` gains the copy of each value.
Program copyOf(const Program& program, ValueMap& copies);

inline Program copyOf(const Program& program) {
  ValueMap copies;
  return copyOf(program, copies);
}

}  // namespace pirc::quantizer
