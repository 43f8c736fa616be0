#pragma once

#include "ops/builder.h"

namespace pirc::paddle {

// As NumPy's `matmul`: batches broadcast, and a factor may be a vector.
Tensor matrixProduct(Tensor left, Tensor right, bool transposeLeft = false,
                     bool transposeRight = false);

}  // namespace pirc::paddle
