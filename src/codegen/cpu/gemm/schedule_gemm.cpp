// The outer loops of gemm_plan.h: as the tasks of a kernel, and as a stage of a chain.
#include "codegen/cpu/gemm/gemm.h"
#include "codegen/cpu/gemm/gemm_loops.h"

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
    return loops_.rangesFrom(plan_.results.pixelAfter(band));
  }

  void cover(const Band& band, const PrefetchRanges& toPrefetch) override {
    const int64_t most = plan_.pixelsInChunk();
    plan_.inputs.forPartsOf(builder_, band, [&](const PixelRun::Part& part) {
      builder_.loop(part.begin, part.end, most, [&](DimExpr first) {
        const DimExpr pixels =
            builder_.name(builder_.index(min(part.end - first, most)), {1, most});
        loops_.emit({part.outer, 0, first, pixels}, 0, plan_.blocks(),
                    advanced(builder_, toPrefetch, part.pixelsBefore + first - part.begin));
      });
    });
  }

 private:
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
      if (!plan.isSliced()) {
        nextChunk = loops.rangesFrom(chunk.outer.at(plan.results.axes[0].index, end));
      }
    }
    loops.emit(chunk, inner[2], endBlock, nextChunk);
  });
}

}  // namespace pirc::cpu
