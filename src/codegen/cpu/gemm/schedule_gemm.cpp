// The outer loops of gemm_plan.h: as the tasks of a kernel, and as a stage of a chain.
#include "codegen/cpu/contraction/blocking.h"
#include "codegen/cpu/gemm/gemm.h"
#include "codegen/cpu/gemm/gemm_loops.h"
#include "support/text.h"

namespace pirc::cpu {
namespace {

class GemmStage : public ChainStage {
 public:
  explicit GemmStage(Scheduling& scheduling)
      : builder_(scheduling.builder),
        plan_(scheduling, /*isInChain=*/true),
        loops_(scheduling, plan_) {}

  int64_t prefetchTime() const override { return plan_.weightBytes(); }

  PrefetchRanges rangesAfter(const Band& band) override {
    return loops_.rangesFrom(plan_.inputs.outerPoint({band.image, band.nextRow}),
                             runIsImage() ? band.end : band.nextColumn);
  }

  void cover(const Band& band, const PrefetchRanges& toPrefetch) override {
    const auto coverPart = [&](DimExpr row, DimExpr begin, DimExpr end) {
      const int64_t most = plan_.pixelsInChunk();
      builder_.loop(begin, end, most, [&](DimExpr first) {
        const Chunk chunk = {plan_.inputs.outerPoint({band.image, row}), 0, first,
                             builder_.name(builder_.index(min(end - first, most)), {1, most})};
        const DimExpr done = row * band.width + first - band.begin;
        loops_.emit(chunk, 0, plan_.blocks(), mapTo(toPrefetch, [&](const PrefetchRange& range) {
                      return range.after(builder_, done);
                    }));
      });
    };
    if (runIsImage()) return coverPart(0, band.begin, band.end);
    band.forRows(builder_, coverPart);
  }

 private:
  // Otherwise it is one row.
  bool runIsImage() const { return plan_.inputs.outerAxes.size() == 1; }

  loop::Builder& builder_;
  GemmPlan plan_;
  GemmLoops loops_;
};

}  // namespace

std::unique_ptr<ChainStage> gemmStage(Scheduling& scheduling) {
  return std::make_unique<GemmStage>(scheduling);
}

// A task is one block of one chunk. A thread's neighbouring tasks share the packing of the rows.
DimExpr scheduleGemm(Scheduling& scheduling) {
  loop::Builder& builder = scheduling.builder;
  const GemmPlan plan(scheduling, /*isInChain=*/false);
  GemmLoops loops(scheduling, plan);
  const DimExpr length = plan.inputs.length;
  const int tilePixels = plan.tile.pixels;
  const DimExpr tiles = ceilDiv(length, tilePixels);
  const DimExpr chunks = ceilDiv(tiles, plan.tilesInChunk);
  Dims extents = extentsOf(plan.inputs.outerAxes);
  extents.insert(extents.end(), {plan.contraction.groups, chunks, plan.blocks()});

  return builder.forTaskRuns(extents, [&](const Dims& task, DimExpr endBlock) {
    const auto inner = std::span(task).last(3);
    Chunk chunk = {plan.inputs.outerPoint(task), inner[0], 0, length};
    PrefetchRanges nextChunk;
    if (chunks != 1) {
      // The chunks differ by a tile at most. The last moves back until it holds a whole tile.
      const auto boundary = [&](DimExpr number) {
        return builder.name(floorDiv(builder.name(number * tiles), max(chunks, 1))) * tilePixels;
      };
      const DimExpr end = builder.name(min(boundary(inner[1] + 1), length));
      chunk.first =
          builder.name(builder.index(min(boundary(inner[1]), max(length - tilePixels, 0))));
      const int64_t fewest = std::clamp<int64_t>(length.range().min, 1, tilePixels);
      chunk.pixels = builder.name(builder.index(end - chunk.first), {fewest, plan.pixelsInChunk()});
      if (!plan.isSliced()) nextChunk = loops.rangesFrom(chunk.outer, end);
    }
    loops.emit(chunk, inner[2], endBlock, nextChunk);
  });
}

}  // namespace pirc::cpu
