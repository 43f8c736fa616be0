// Element types.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace pirc {

// Those up to Float64 are numbered as in the C API.
enum class DType {
  Bool = 1,
  Int8,
  UInt8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
};

// NumPy's name, such as `float32`.
std::string_view nameOf(DType dtype);
std::optional<DType> dtypeNamed(std::string_view name);
size_t sizeOf(DType dtype);

inline bool isFloat(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }
inline bool isInteger(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::Int64; }
inline bool isSigned(DType dtype) { return dtype != DType::Bool && dtype != DType::UInt8; }
// The others can be named in a program, but nothing is computed in them.
inline bool isComputable(DType dtype) { return dtype <= DType::Float64; }
inline bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

}  // namespace pirc
