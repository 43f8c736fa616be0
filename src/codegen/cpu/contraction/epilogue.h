// Applies a contraction's epilogue to the sums of a tile, and stores the results.
#pragma once

#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/contraction/tile_emitter.h"
#include "codegen/cpu/schedule.h"

namespace pirc::cpu {

class Epilogue {
 public:
  Epilogue(Scheduling& scheduling, const Contraction& contraction);

  // For each result, the value of the node `bias`, or 0.
  loop::Refs startingSums(const Tile& tile, std::optional<int> bias);
  // Computes what needs no channel, so that loops within this one find it done.
  void hoist(const Points& pixels);
  // The sums go by pixel, and then by vector.
  void store(const Tile& tile, const loop::Refs& sums);

 private:
  void storeJoined(const Tile& tile, std::span<const loop::Ref> sums);

  loop::Builder& builder_;
  const Contraction& contraction_;
  const ScalarBody& body_;
  BodyEmitter emitter_;
  // Narrow results are packed and stored more cheaply if the lanes of several vectors go together.
  int joinedLanes_ = 1;
};

}  // namespace pirc::cpu
