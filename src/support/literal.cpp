#include "support/literal.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "support/error.h"

namespace pirc {
namespace {

// Calls `visit` with a value of the C++ type that stores `dtype`.
template <typename Visitor>
void withStorageType(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Bool: return visit(bool{});
    case DType::Int8: return visit(int8_t{});
    case DType::UInt8: return visit(uint8_t{});
    case DType::Int16: return visit(int16_t{});
    case DType::Int32: return visit(int32_t{});
    case DType::Int64: return visit(int64_t{});
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    default: fail("computing in {} is not supported", nameOf(dtype));
  }
}

// What x86 does, which is what Paddle computes: a float that no integer can hold becomes the
// lowest.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    const bool fits = std::fabs(value) < -static_cast<From>(kLowest);
    return static_cast<To>(fits ? static_cast<Wide>(value) : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

template <typename From>
std::string encode(DType dtype, std::span<const From> values) {
  std::string bytes(values.size() * sizeOf(dtype), '\0');
  withStorageType(dtype, [&]<typename Stored>(Stored) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto element = convert<Stored>(values[i]);
      std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
    }
  });
  return bytes;
}

template <typename To>
std::vector<To> decode(DType dtype, std::string_view bytes) {
  std::vector<To> values(bytes.size() / sizeOf(dtype));
  withStorageType(dtype, [&]<typename Stored>(Stored element) {
    for (size_t i = 0; i < values.size(); ++i) {
      if constexpr (std::is_same_v<Stored, bool>) {
        element = bytes[i] != 0;
      } else {
        std::memcpy(&element, &bytes[i * sizeof element], sizeof element);
      }
      values[i] = convert<To>(element);
    }
  });
  return values;
}

}  // namespace

int64_t elementCount(std::span<const int64_t> shape) {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("a tensor cannot have the size {}", size);
    if (__builtin_mul_overflow(count, size, &count) || count > kMaxElements) {
      fail("a tensor has more than 2^56 elements");
    }
  }
  return count;
}

Literal::Literal(DType dtype, Ints shape, std::string bytes)
    : dtype_(dtype),
      shape_(std::move(shape)),
      bytes_(std::make_shared<const std::string>(std::move(bytes))) {
  invariant(bytes_->size() == elementCount(shape_) * sizeOf(dtype_), "literal of the wrong size");
}

Literal Literal::ofInts(DType dtype, Ints shape, std::span<const int64_t> values) {
  return {dtype, std::move(shape), encode(dtype, values)};
}

Literal Literal::ofReals(DType dtype, Ints shape, std::span<const double> values) {
  return {dtype, std::move(shape), encode(dtype, values)};
}

Ints Literal::ints() const { return decode<int64_t>(dtype_, bytes()); }

std::vector<double> Literal::reals() const { return decode<double>(dtype_, bytes()); }

Literal Literal::reshaped(Ints shape) const {
  invariant(elementCount(shape) == count(), "reshape changes a literal's size");
  Literal result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Literal Literal::strided(const Ints& shape, const Ints& strides, int64_t offset) const {
  const size_t width = sizeOf(dtype_);
  std::string result(elementCount(shape) * width, '\0');
  Ints index(shape.size());
  for (size_t written = 0; written < result.size(); written += width) {
    std::memcpy(&result[written], &(*bytes_)[offset * width], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return {dtype_, shape, std::move(result)};
}

bool Literal::operator==(const Literal& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (bytes_ == other.bytes_ || *bytes_ == *other.bytes_);
}

}  // namespace pirc
