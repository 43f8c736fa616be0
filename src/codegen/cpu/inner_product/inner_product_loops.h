// The inner loops of inner_product_plan.h.
#pragma once

#include "codegen/cpu/body_emitter.h"
#include "codegen/cpu/contraction/pixel_run.h"
#include "codegen/cpu/inner_product/inner_product_plan.h"

namespace pirc::cpu {

class InnerProductLoops {
 public:
  InnerProductLoops(Scheduling& scheduling, const InnerProductPlan& plan, bool isInChain);

  const Contraction& contraction() const { return contraction_; }
  const PixelRun& run() const { return run_; }

  // Where the weights of a group start. `outer` has the axes outside the run.
  DimExpr weightOffset(const Point& outer, DimExpr group) const;
  void packWeights(DimExpr offset);
  // Computes the run's pixels from `begin` up to `end`, with the weights that were packed last.
  void emit(const Point& outer, DimExpr group, DimExpr begin, DimExpr end);

 private:
  // Neighbouring pixels of the run.
  struct Row {
    Point outer;
    DimExpr group, first;
    int pixels;
  };
  // The input of one pixel, and the pixels of a tile and the taps that multiply it.
  struct Column {
    loop::Address input;
    std::vector<std::pair<int64_t, int64_t>> readers;
  };

  void forTaps(const Dims& taps, int64_t together, const std::function<void(const Dims&)>& body);
  loop::Address packedAt(const Dims& taps, DimExpr laterTap, DimExpr first, DimExpr channel);
  std::vector<Column> columnsOf(const Row& row, const Dims& taps);
  void addStrip(const Row& row, const Dims& taps, std::span<const Column> columns,
                const Strip& strip, const Accumulators& sums);
  void emitTile(const Row& row);
  loop::Ref sumLanes(loop::Refs vectors);
  void storeTile(const Row& row, const loop::Refs& sums);

  loop::Builder& builder_;
  InnerProductPlan plan_;
  Contraction contraction_;
  PixelRun run_;
  BodyEmitter epilogue_;
  loop::Ref packed_;  // [tap, vector along the depth, channel, element]
};

}  // namespace pirc::cpu
