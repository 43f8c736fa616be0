// Computes one register tile of a contraction, applies the kernel's tail to it, and stores it.
#pragma once

#include "codegen/contraction.h"
#include "codegen/cpu/body_emitter.h"

namespace pirc::cpu {

// About as much as distant memory delivers in that time.
inline constexpr int64_t kPrefetchedPerStep = 8;

struct Tile {
  std::vector<Point> pixels;
  // Whether the pixels are neighbours along the last axis, and alike along the others.
  bool isRow = true;
  DimExpr group;
  std::vector<loop::Slot> channels;  // counted within the group
  // If set, the tile prefetches `kPrefetchedPerStep` weights for each of its steps, from this
  // offset on.
  std::optional<DimExpr> comingWeights;
};

// The sums start from the body's node `addend`, if there is one.
void emitTile(loop::Builder& builder, BodyEmitter& tail, const Contraction& contraction,
              std::optional<int> addend, const Tile& tile);

}  // namespace pirc::cpu
