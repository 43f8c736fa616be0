// Scaled dot-product attention, softmax(query * key^T * scale + mask) * value, as a composite.
#pragma once

#include <limits>

#include "ops/builder.h"

namespace pirc::prim {

// The query, key, value and result have one float type. If that has 16 bits, the op is computed in
// float32, and the scale and masks may be float32 too.
//   query   [batch, heads, queries, depth]
//   key     [batch or 1, key heads, keys, depth]. Each run of heads / key heads shares a key head.
//   value   [batch or 1, key heads, keys, value depth]
//   scale   []
//   masks   any number, applied in order. Each broadcasts to [batch, heads, queries, keys]. A float
//           one is added. A bool one is followed by what replaces the scores where it is true.
//   result  [batch, heads, queries, value depth]
inline constexpr std::string_view kAttention = "prim.attention";

// It comes after the other masks, and hides from query `i` the keys past `i + diagonal`.
struct CausalMask {
  // By default the queries are those of the last keys.
  std::optional<DimExpr> diagonal;
  // It replaces a hidden score, or is added to it.
  double fill = -std::numeric_limits<double>::infinity();
  bool adds = false;
};

struct AttentionSpec {
  std::optional<CausalMask> causal;
  // Whether the softmax is that of Paddle's op, which raises every exponent to kLeastExponent, and
  // gives NaN for a row that is all minus infinity. Otherwise such a row gives weights of 0.
  bool clips = false;
  static constexpr double kLeastExponent = -64;
  // Whether a schedule may round the factors of both products to bfloat16.
  bool roundsFactors = false;

  static AttentionSpec of(const Operation& op);
  Attributes attributes() const;
};

Tensor attention(Tensor query, Tensor key, Tensor value, Tensor scale, const Tensors& masks,
                 const AttentionSpec& spec);

// The operands, attributes and sizes of one such op.
struct Attention : AttentionSpec {
  // An InputError if the operands' number, ranks or element types are wrong.
  explicit Attention(const Operation& op);

  struct Mask {
    Value* condition;  // null if the values are added
    Value* values;
  };

  Value* query;
  Value* key;
  Value* value;
  Value* scale;
  std::vector<Mask> masks;

  DimExpr batch, heads, keyHeads, queries, keys, depth, valueDepth;
  // How many heads share a key head.
  DimExpr groupSize;

  bool mayMultiplyBFloat16() const { return roundsFactors || query->type.dtype == DType::BFloat16; }
  // That of the causal mask.
  DimExpr diagonal() const { return causal->diagonal.value_or(keys - queries); }
};

}  // namespace pirc::prim
