// From the types that NumPy gives by default to those that a model takes.
#pragma once

#include "support/literal.h"

namespace pirc {

// Floats are rounded to `dtype` if that is another float, and integers go to another integer. A
// value that does not fit is an InputError. Any other tensor stays as it is.
Literal convertedTo(DType dtype, const Literal& tensor);

}  // namespace pirc
