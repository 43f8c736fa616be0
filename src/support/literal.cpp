#include "support/literal.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "support/error.h"

namespace pirc {
namespace {

// A float of 16 bits, in IEEE 754's manner. It rounds to nearest, and a tie to even.
template <int kMantissaBits>
class HalfFloat {
 public:
  HalfFloat() = default;

  explicit HalfFloat(double value) {
    const double size = std::fabs(value);
    if (size != 0 && std::isfinite(size)) {
      const int exponent = std::max(std::ilogb(size), 1 - kBias);
      const double steps = std::nearbyint(std::ldexp(size, kMantissaBits - exponent));
      // A mantissa that rounds up to 2 carries into the exponent.
      const int bits = ((exponent + kBias - 1) << kMantissaBits) + static_cast<int>(steps);
      bits_ = std::min(bits, kInfinity);
    } else if (size != 0) {
      bits_ = std::isnan(size) ? kInfinity | (kOne / 2) : kInfinity;
    }
    if (std::signbit(value)) bits_ |= kSign;
  }

  explicit operator double() const {
    const int exponent = (bits_ & kInfinity) >> kMantissaBits;
    const int mantissa = bits_ % kOne;
    double size = std::ldexp(exponent == 0 ? 2 * mantissa : kOne + mantissa,
                             exponent - kBias - kMantissaBits);
    if ((bits_ & kInfinity) == kInfinity) size = mantissa == 0 ? HUGE_VAL : std::nan("");
    return (bits_ & kSign) != 0 ? -size : size;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << kMantissaBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = kInfinity / kOne / 2;

  uint16_t bits_ = 0;
};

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
    case DType::Float16: return visit(HalfFloat<10>());
    case DType::BFloat16: return visit(HalfFloat<7>());
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    default: fail("computing in {} is not supported", nameOf(dtype));
  }
}

// What x86 does, which is what Paddle computes: a float that no integer can hold becomes the
// lowest.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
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
        std::memcpy(static_cast<void*>(&element), &bytes[i * sizeof element], sizeof element);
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
  return stridedPart(shape, strides, offset, 0, elementCount(shape)).reshaped(shape);
}

Literal Literal::part(int64_t first, int64_t count) const {
  return {dtype_, {count}, bytes_->substr(first * sizeOf(dtype_), count * sizeOf(dtype_))};
}

Literal Literal::stridedPart(const Ints& shape, const Ints& strides, int64_t offset, int64_t first,
                             int64_t count) const {
  const size_t width = sizeOf(dtype_);
  std::string result(count * width, '\0');
  Ints index(shape.size());
  for (size_t axis = shape.size(); first > 0 && axis-- > 0; first /= shape[axis]) {
    index[axis] = first % shape[axis];
    offset += index[axis] * strides[axis];
  }
  for (size_t written = 0; written < result.size(); written += width) {
    std::memcpy(&result[written], &(*bytes_)[offset * width], width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return {dtype_, {count}, std::move(result)};
}

bool Literal::operator==(const Literal& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (bytes_ == other.bytes_ || *bytes_ == *other.bytes_);
}

}  // namespace pirc
