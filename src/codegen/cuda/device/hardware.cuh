// All that kernels need of the GPU beyond CUDA's built-in functions.
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

// Global memory.
template <typename T>
__device__ __forceinline__ T read(const T* address) {
  return *address;
}
template <typename T>
__device__ __forceinline__ void write(T* address, T value) {
  *address = value;
}

// The bits of a vector, as one instruction moves them.
template <int Count>
struct alignas(4 * Count) Words {
  uint32_t words[Count];
};

// NVRTC splits a plain store of a vector into scalar ones at many offsets that it cannot foresee.
// The clobber keeps these in order with the kernel's other accesses to the same memory.
__device__ __forceinline__ void write(Words<2>* address, Words<2> value) {
  asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(address)),
               "r"(value.words[0]), "r"(value.words[1])
               : "memory");
}
__device__ __forceinline__ void write(Words<4>* address, Words<4> value) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
               "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]), "r"(value.words[3])
               : "memory");
}

// The block's one object of this type.
template <typename T>
__device__ __forceinline__ T& shared() {
  __shared__ T object;
  return object;
}

// As `__byte_perm`, but a selector from 8 on fills its byte with the sign of the one that it names.
__device__ __forceinline__ uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selectors));
  return bytes;
}

__device__ __forceinline__ float halfToFloat(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
__device__ __forceinline__ uint16_t floatToHalf(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
// Rounds to nearest, with ties to even.
__device__ __forceinline__ uint16_t floatToBFloat(float value) {
#if __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// Two values in one word, of which `low` comes first in memory.
__device__ __forceinline__ uint32_t floatsToHalves(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return floatToHalf(low) | uint32_t{floatToHalf(high)} << 16;
#endif
}
__device__ __forceinline__ uint32_t floatsToBFloats(float low, float high) {
#if __CUDA_ARCH__ >= 800
  uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return floatToBFloat(low) | uint32_t{floatToBFloat(high)} << 16;
#endif
}
__device__ __forceinline__ void halvesToFloats(uint32_t word, float& low, float& high) {
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(low), "=f"(high)
      : "r"(word));
}
