// Elements in memory, and the arithmetic of ops/scalar_op.h where C++ has another or none.
#pragma once

#include "hardware.cuh"

template <typename To, typename From>
__device__ __forceinline__ To bitCast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

__device__ __forceinline__ float infinity() { return bitCast<float>(0x7f800000); }
__device__ __forceinline__ float notANumber() { return bitCast<float>(0x7fc00000); }

// ---- Types that are stored in one form, and computed in another

struct Bool {
  uint8_t bits;
};
struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};

template <typename T>
__device__ __forceinline__ T widen(T stored) {
  return stored;
}
__device__ __forceinline__ bool widen(Bool stored) { return stored.bits != 0; }
__device__ __forceinline__ float widen(Half stored) { return halfToFloat(stored.bits); }
__device__ __forceinline__ float widen(BFloat stored) {
  return bitCast<float>(uint32_t{stored.bits} << 16);
}

template <typename T>
using Computed = decltype(widen(T()));

template <typename T>
__device__ __forceinline__ T narrow(Computed<T> value) {
  return value;
}
template <>
__device__ __forceinline__ Bool narrow<Bool>(bool value) {
  return {value};
}
template <>
__device__ __forceinline__ Half narrow<Half>(float value) {
  return {floatToHalf(value)};
}
// To nearest, and a tie to even.
template <>
__device__ __forceinline__ BFloat narrow<BFloat>(float value) {
  const auto bits = bitCast<uint32_t>(value);
  return {uint16_t(value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// ---- Loads and stores. A vector's address must be a multiple of its size, or of 16.

template <typename T, int Lanes>
struct alignas(sizeof(T) * Lanes < 16 ? sizeof(T) * Lanes : 16) Vec {
  T lanes[Lanes];
  __device__ __forceinline__ T& operator[](int lane) { return lanes[lane]; }
  __device__ __forceinline__ const T& operator[](int lane) const { return lanes[lane]; }
};

template <int Lanes, typename T>
__device__ __forceinline__ Vec<T, Lanes> splat(T value) {
  Vec<T, Lanes> result;
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) result[lane] = value;
  return result;
}

template <typename T>
__device__ __forceinline__ Computed<T> load(const T* place) {
  return widen(read(place));
}

template <int Lanes, typename T>
__device__ __forceinline__ Vec<Computed<T>, Lanes> load(const T* place) {
  const Vec<T, Lanes> stored = read(reinterpret_cast<const Vec<T, Lanes>*>(place));
  Vec<Computed<T>, Lanes> result;
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) result[lane] = widen(stored[lane]);
  return result;
}

// For a broadcast that only the run decides: the stride is 0 or 1.
template <int Lanes, typename T>
__device__ __forceinline__ Vec<Computed<T>, Lanes> loadStrided(const T* place, int stride) {
  return stride == 0 ? splat<Lanes>(load(place)) : load<Lanes>(place);
}

template <typename T>
__device__ __forceinline__ void store(T* place, Computed<T> value) {
  write(place, narrow<T>(value));
}

template <typename T, int Lanes>
__device__ __forceinline__ void store(T* place, const Vec<Computed<T>, Lanes>& values) {
  Vec<T, Lanes> stored;
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) stored[lane] = narrow<T>(values[lane]);
  write(reinterpret_cast<Vec<T, Lanes>*>(place), stored);
}

// ---- Arithmetic

template <typename T>
constexpr bool kIsFloat = T(0.5) != T(0) && T(0.5) != T(1);
template <typename T>
constexpr bool kIsSigned = T(-1) < T(0);

template <typename A, typename B>
__device__ __forceinline__ auto maximum(A a, B b) {
  return a < b ? b : a;
}
template <typename A, typename B>
__device__ __forceinline__ auto minimum(A a, B b) {
  return b < a ? b : a;
}

// Integers wrap around.
template <typename T>
__device__ __forceinline__ T plus(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a + b;
  } else {
    return T(uint64_t(a) + uint64_t(b));
  }
}
template <typename T>
__device__ __forceinline__ T times(T a, T b) {
  if constexpr (kIsFloat<T>) {
    return a * b;
  } else {
    return T(uint64_t(a) * uint64_t(b));
  }
}
template <typename T>
__device__ __forceinline__ T minus(T a, T b) {
  return T(uint64_t(a) - uint64_t(b));
}
template <typename T>
__device__ __forceinline__ T absolute(T a) {
  return a < 0 ? minus(T(0), a) : a;
}

template <typename T>
__device__ __forceinline__ T multiplyAdd(T a, T b, T c) {
  return plus(times(a, b), c);
}
__device__ __forceinline__ float multiplyAdd(float a, float b, float c) { return fmaf(a, b, c); }
__device__ __forceinline__ double multiplyAdd(double a, double b, double c) { return fma(a, b, c); }

// The two divisors that have no quotient in C++, 0 and -1, multiply instead.
template <typename T>
__device__ __forceinline__ T divide(T a, T b) {
  return b == 0 || (kIsSigned<T> && b == T(-1)) ? times(a, b) : T(a / b);
}
template <typename T>
__device__ __forceinline__ T floorDivide(T a, T b) {
  const T quotient = divide(a, b);
  return b != 0 && times(quotient, b) != a && (a < 0) != (b < 0) ? T(quotient - 1) : quotient;
}
template <typename T>
__device__ __forceinline__ T floorModulo(T a, T b) {
  return minus(a, times(floorDivide(a, b), b));
}

template <typename T>
__device__ __forceinline__ T shiftLeft(T a, T count) {
  return uint64_t(count) < 8 * sizeof(T) ? T(uint64_t(a) << count) : T(0);
}
template <typename T>
__device__ __forceinline__ T shiftRight(T a, T count) {
  return uint64_t(count) < 8 * sizeof(T) ? T(a >> count) : T(a < 0 ? -1 : 0);
}

// As x86 does it. Integers narrower than 32 bits go by way of int32.
template <typename To, typename From>
__device__ __forceinline__ To truncate(From value) {
  using Wide = decltype(To() + 0);
  constexpr uint64_t kLimit = uint64_t{1} << (8 * sizeof(Wide) - 1);
  return To(-From(kLimit) < value && value < From(kLimit) ? Wide(value) : Wide(kLimit));
}

// ---- Combiners, each with the value that it starts from. A NaN on either side gives NaN.

template <typename T>
__device__ __forceinline__ T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity();
  } else {
    return T(~uint64_t{0} >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <typename T>
struct Sum {
  __device__ static T identity() { return 0; }
  __device__ static T of(T a, T b) { return plus(a, b); }
};
template <typename T>
struct Product {
  __device__ static T identity() { return 1; }
  __device__ static T of(T a, T b) { return times(a, b); }
};
template <typename T>
struct Greatest {
  __device__ static T identity() { return kIsSigned<T> ? T(-highest<T>() - !kIsFloat<T>) : T(0); }
  __device__ static T of(T a, T b) { return a < b || b != b ? b : a; }
};
template <typename T>
struct Least {
  __device__ static T identity() { return highest<T>(); }
  __device__ static T of(T a, T b) { return b < a || b != b ? b : a; }
};
