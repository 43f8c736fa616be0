// Reading an image at given positions. Outside the image is 0.
#pragma once

#include "ops/builder.h"

namespace pirc::paddle {

// `x` is [N, C, spatial...]. `positions` has a tensor of that rank for each spatial axis, in
// pixels; together they give the result's spatial sizes. Row `i` of the result is read from image
// `images[i]`, or else from image `i`.
Tensor readPixels(Tensor x, const Tensors& positions, const std::optional<Tensor>& images = {});
// The same between pixels, linear along each axis.
Tensor readBetweenPixels(Tensor x, const Tensors& positions,
                         const std::optional<Tensor>& images = {});

}  // namespace pirc::paddle
