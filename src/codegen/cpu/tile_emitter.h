// Computes one register tile of a contraction, applies the kernel's tail to it, and stores it.
#pragma once

#include "codegen/contraction.h"
#include "codegen/cpu/body_emitter.h"

namespace pirc::cpu {

struct Tile {
  std::vector<Point> pixels;
  // Whether the pixels are neighbours along the last axis, and alike along the others.
  bool isRow = true;
  DimExpr group;
  std::vector<loop::Slot> channels;  // counted within the group
};

// The sums start from the body's node `addend`, if there is one.
void emitTile(loop::Builder& builder, BodyEmitter& tail, const Contraction& contraction,
              std::optional<int> addend, const Tile& tile);

}  // namespace pirc::cpu
