// Matrices stored in groups of 8-bit or 4-bit codes, with a scale for each group. A row is an
// output channel, or an entry of a table, and its groups follow one another along the depth.
#pragma once

#include "ops/builder.h"

namespace pirc::prim {

// A composite: float32[rows, depth], from codes [rows, groups, bytes] and scales [rows, groups].
// An element is its level times its group's scale.
inline constexpr std::string_view kDequantizeGroups = "prim.dequantize_groups";

// A packed contraction: [batch..., M, depth] by the transpose of such a matrix, in float32. The
// codes are [panels, groups, words, panel width, 4], and the scales [panels, groups, panel width].
// A back end may round each group of the left factor to twice the bits of a code.
inline constexpr std::string_view kGroupedMatmul = "prim.grouped_matmul";

struct GroupFormat {
  // Sums of products with levels up to this do not saturate in AVX2's int16s.
  static constexpr int64_t kLargestLevel = 32;
  static constexpr int64_t kWordBytes = 4;
  // Of a grouped matmul, so that a few rows of its left factor fit a CPU's scratch memory.
  static constexpr int64_t kMostDepth = 16384;

  int64_t depth;
  // What the 16 values of a 4-bit code stand for. Byte j of a group, a uint8, then holds element j
  // in its low half, and element j + size / 2 in its high half. Without any, a level is an int8.
  Ints levels;
  // The elements of a group: 32, 64 or 128. Those past the depth count for nothing.
  int64_t size = 32;

  // Of either op.
  static GroupFormat of(const Operation& op);
  int bits() const { return levels.empty() ? 8 : 4; }
  int64_t groups() const { return (depth + size - 1) / size; }
  int64_t groupBytes() const { return size * bits() / 8; }
  bool operator==(const GroupFormat&) const = default;
};

// The size of a group follows from the codes.
Tensor dequantizeGroups(Tensor codes, Tensor scales, const GroupFormat& format);

// The last panel may be padded, so `channels` is the true number of rows.
Tensor groupedMatmul(Tensor x, Tensor codes, Tensor scales, const GroupFormat& format,
                     int64_t channels);
int64_t panelWidthOf(const Operation& groupedMatmul);

void defineGroups(OpRegistry& registry);

}  // namespace pirc::prim
