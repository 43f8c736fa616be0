// The runtime declares for itself what it calls of NVIDIA's. This file compiles only if all of that
// agrees with NVIDIA's headers.
#include "runtime/cuda/interfaces.h"

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include <type_traits>

namespace {

template <typename T>
constexpr bool kIsNumber = std::is_integral_v<T> || std::is_enum_v<T>;

// Whether the one can be passed for the other. A `void*` fits any handle, but not an output.
template <typename Ours, typename Theirs>
constexpr bool isAlike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using Our = std::remove_pointer_t<Ours>;
    using Their = std::remove_pointer_t<Theirs>;
    if constexpr (std::is_const_v<Our> != std::is_const_v<Their>) {
      return false;
    } else if constexpr (std::is_void_v<Our>) {
      return std::is_void_v<Their> || std::is_class_v<Their>;
    } else {
      return isAlike<std::remove_const_t<Our>, std::remove_const_t<Their>>();
    }
  } else if constexpr (kIsNumber<Ours> && kIsNumber<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) &&
           (std::is_enum_v<Theirs> || std::is_signed_v<Ours> == std::is_signed_v<Theirs>);
  } else if constexpr (std::is_class_v<Ours> && std::is_class_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool agree(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return isAlike<OurResult, TheirResult>() && (isAlike<Ours, Theirs>() && ...);
}

static_assert(!isAlike<int, size_t>() && !isAlike<void*, void**>() && !isAlike<int*, float*>());

#define CHECK_FUNCTION(result, name, ...) \
  static_assert(agree(std::add_pointer_t<result(__VA_ARGS__)>(), decltype (&(name))()));
PIRC_DRIVER_FUNCTIONS(CHECK_FUNCTION)
PIRC_CUBLASLT_FUNCTIONS(CHECK_FUNCTION)
PIRC_CUDNN_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_CONSTANT(name, value) static_assert((name) == (value));
PIRC_NVIDIA_CONSTANTS(CHECK_CONSTANT)
static_assert(PIRC_CU_MEMHOSTALLOC_DEVICEMAP == CU_MEMHOSTALLOC_DEVICEMAP);

static_assert(offsetof(pirc_cublaslt_choice, algo) ==
              offsetof(cublasLtMatmulHeuristicResult_t, algo));
static_assert(offsetof(pirc_cudnn_choice, algo) == offsetof(cudnnConvolutionFwdAlgoPerf_t, algo));
static_assert(offsetof(pirc_cudnn_choice, status) ==
              offsetof(cudnnConvolutionFwdAlgoPerf_t, status));

}  // namespace
