// What `narrowStorage` does inside a kernel.
#pragma once

#include "ir/program.h"

namespace pirc {

// Changes the element type, and forgets what was known of the elements.
void setElementType(Value& value, DType dtype);

// Some of the kernel's operands, and perhaps its result, were float32 and are now `narrow`. Makes
// its body agree. Elements are moved as they are stored, and contractions read them
// so. All other arithmetic stays in float32. In a chain, the stages' results have their types
// already.
void narrowKernel(Program& program, Operation& kernel, DType narrow);

// Inserts before `next` a kernel that converts `value`, and keeps its layout.
Value* convertInKernel(Program& program, Value* value, DType dtype, Operation& next,
                       const Location& location);

}  // namespace pirc
