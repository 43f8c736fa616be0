// The primitives that sum products: matmul and convolution, as built and with packed weights.
//
// Without the attribute `accumulator`, both factors and the result have one type. With it, the
// result has that type, which must hold every value of either factor's.
#pragma once

#include "ops/builder.h"
#include "target/contraction_types.h"
#include "target/packed_layout.h"

namespace pirc::prim {

inline constexpr std::string_view kMatmul = "prim.matmul";
inline constexpr std::string_view kConv = "prim.conv";
inline constexpr std::string_view kConvTranspose = "prim.conv_transpose";

struct Factors {
  Tensor left, right;
  // Needed only if it is not the type of both.
  std::optional<DType> accumulator;
  // A convolution of integers may take a third operand, with a value of the left type for each
  // input channel. It reads that outside its input, and not 0. This is how a zero point pads.
  std::optional<Tensor> padding;
};

ContractionTypes typesOf(const Operation& contraction);
// With the contraction's own accumulator.
Factors factorsOf(const Operation& contraction, Builder& builder);
// Null if there is none.
Value* paddingOf(const Operation& contraction);
// Whether a cast between these types changes no value.
bool convertsExactly(DType from, DType to);

// [batch..., M, K] by [K, N] or by [batch..., K, N].
Tensor matmul(const Factors& factors);
inline Tensor matmul(Tensor a, Tensor b) { return matmul({a, b}); }

// Each list has one entry for each spatial axis. A convolution's output `o` reads input
// `o * stride - pad + k * dilation`, and 0 outside. In a transposed one the two change places.
struct ConvGeometry {
  Ints strides, dilations;
  Dims pads;   // before the first element; may be negative
  Dims sizes;  // of the output
  int64_t groups = 1;

  static ConvGeometry of(const Operation& op);
  Attributes attributes() const;
};
// [N, C, spatial...] by [F, C / groups, taps...].
Tensor conv(const Factors& factors, const ConvGeometry& geometry);
// [N, C, spatial...] by [C, F / groups, taps...].
Tensor convTranspose(const Factors& factors, const ConvGeometry& geometry);

// The same contraction, at the same location, of other factors.
Tensor withFactors(const Operation& contraction, Tensor left, Tensor right);

// ---- With the right factor packed. Its last axis has `panelWidth * interleave` elements.

// [batch..., panels, ceil(K / interleave), ...]
inline constexpr std::string_view kPackedMatmul = "prim.packed_matmul";
// [groups, panels, taps..., ceil(C / groups / interleave), ...]
inline constexpr std::string_view kPackedConv = "prim.packed_conv";

struct Packing {
  PackedLayout layout;
  // The true number of output channels, since the last panel may be padded.
  DimExpr channels;
  // K, or a group's input channels. The last group of rows may be padded too.
  DimExpr depth;

  static Packing of(const Operation& op);
};
Tensor packedMatmul(const Factors& factors, const PackedLayout& layout, DimExpr channels);
Tensor packedConv(const Factors& factors, const ConvGeometry& geometry, const PackedLayout& layout,
                  DimExpr channels);

// Whether the products of rows 2i and 2i + 1 are promised to sum within an int16. If they do not,
// such a sum may saturate.
bool hasSmallPairs(const Operation& packed);
void promiseSmallPairs(Operation& packed);

// The filter is [taps..., C], not in panels.
inline constexpr std::string_view kDepthwiseConv = "prim.depthwise_conv";
Tensor depthwiseConv(const Factors& factors, const ConvGeometry& geometry);

bool isConvolution(const Operation& op);
bool isPackedContraction(const Operation& op);
bool isContraction(const Operation& op);

}  // namespace pirc::prim
