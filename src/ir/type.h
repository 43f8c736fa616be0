// The type of a value, with all that is known of it at compile time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/literal.h"
#include "symbolic/dim_expr.h"

namespace pirc {

inline constexpr int kMaxRank = 12;
// Tensors up to this size carry their contents in their type, where those are known.
inline constexpr int64_t kMaxTrackedElements = 64;

// `?`: a size that a file leaves open. Shape inference replaces every one.
DimExpr openSize();

Dims toDims(const Ints& values);
std::optional<Ints> constantsOf(const Dims& dims);

// Sizes that a program has cast to float32, and perhaps multiplied or divided by one number.
struct FloatSizes {
  Dims sizes;
  float scale = 1;
  int64_t divisor = 1;
};

struct Type {
  enum class Kind {
    None,  // a result that nothing computes
    Tensor,
    List,    // `Tensor[]`, of a fixed length
    Opaque,  // one that pirc only names
  };

  Kind kind = Kind::None;
  DType dtype = DType::Float32;
  Dims shape;
  // The elements of a small integer or bool tensor: the "data" of shape-or-data.
  std::optional<Dims> data;
  // The elements of a small constant float tensor.
  std::optional<std::vector<double>> reals;
  // The elements of a small float32 tensor that follows from sizes.
  std::optional<FloatSizes> floatSizes;
  // The axes in memory, outermost first. Empty means row-major.
  Ints layout;
  std::vector<Type> elements;  // of a List
  std::string name;            // of an Opaque type

  static Type tensor(DType dtype, Dims shape);
  static Type of(const Literal& literal);
  static Type list(std::vector<Type> elements);
  static Type opaque(std::string name);

  bool isTensor() const { return kind == Kind::Tensor; }
  bool isList() const { return kind == Kind::List; }
  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  DimExpr count() const { return product(shape); }
  // Whether `data` or `reals` could be held for a tensor of this shape.
  bool isTrackable() const;

  // `layout`, spelled out.
  Ints axisOrder() const;
  // In elements, when stored densely in `layout`.
  Dims strides() const;

  // `float32[N, 3]`, for messages. The printer adds the rest.
  std::string str() const;
};

}  // namespace pirc
