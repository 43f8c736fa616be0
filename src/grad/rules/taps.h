// The elements under each window of a pooling or a convolution, along axes of their own.
#pragma once

#include "ops/prim.h"

namespace pirc::rules {

// For a tensor [outer..., sizes...] and one window for each size, these are tensors that broadcast
// to [outer..., windows..., taps...]. They are formulas of the index, and are never stored.
class Taps {
 public:
  // `dilations` is empty for none. With them, a window's size is its number of taps.
  Taps(Builder& builder, const Dims& shape, const std::vector<prim::Window>& windows,
       const Ints& dilations = {});

  // Where a tap is not inside, it reads some other element.
  Tensor read(Tensor x) const;
  Tensor isInside() const { return *inside_; }
  // Along one of the windows' axes: which element a tap reads.
  Tensor position(size_t i) const { return positions_[i]; }
  // The new axes.
  Ints axes() const;
  // With sizes of 1 along those.
  Tensor extended(Tensor x) const;

 private:
  int64_t rank_;  // without the taps
  Tensors positions_;
  std::optional<Tensor> inside_;
};

// The most elements that one of the windows covers.
DimExpr tapCount(const prim::Window& window);
// Window::begin, of the int64 window numbers `index`.
Tensor windowBegin(const prim::Window& window, Tensor index);

}  // namespace pirc::rules
