// A dense row-major tensor whose contents the compiler holds. Copies share their bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace pirc {

using Ints = std::vector<int64_t>;

// An InputError if a size is negative or the product is too large to address.
int64_t elementCount(std::span<const int64_t> shape);

class Literal {
 public:
  Literal(DType dtype, Ints shape, std::string bytes);
  static Literal ofInts(DType dtype, Ints shape, std::span<const int64_t> values);
  static Literal ofReals(DType dtype, Ints shape, std::span<const double> values);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t count() const { return static_cast<int64_t>(bytes_->size() / sizeOf(dtype_)); }
  std::string_view bytes() const { return *bytes_; }
  const std::shared_ptr<const std::string>& sharedBytes() const { return bytes_; }

  // The elements, converted as by a cast.
  Ints ints() const;
  std::vector<double> reals() const;

  Literal reshaped(Ints shape) const;
  // Element `i` of the result is this one's element `offset + dot(i, strides)`.
  Literal strided(const Ints& shape, const Ints& strides, int64_t offset) const;
  // A vector of `count` elements from number `first`, in row-major order. Work on a large tensor
  // goes part by part, since `reals` alone takes up to eight times its memory.
  Literal part(int64_t first, int64_t count) const;
  // A part of what `strided` would give.
  Literal stridedPart(const Ints& shape, const Ints& strides, int64_t offset, int64_t first,
                      int64_t count) const;

  bool operator==(const Literal& other) const;

 private:
  DType dtype_;
  Ints shape_;
  std::shared_ptr<const std::string> bytes_;
};

}  // namespace pirc
