#include "codegen/cpu/inner_product/schedule_inner_product.h"

#include "codegen/cpu/contraction/prefetching.h"
#include "codegen/cpu/inner_product/inner_product_loops.h"

namespace pirc::cpu {
namespace {

class InnerProductStage : public ChainStage {
 public:
  InnerProductStage(Scheduling& scheduling, const InnerProductPlan& plan)
      : scheduling_(scheduling), loops_(scheduling, plan, /*isInChain=*/true) {}

  int64_t prefetchTime() const override { return 0; }

  PrefetchRanges rangesAfter(const Band& band) override {
    const PixelRun& run = loops_.run();
    return rangesFrom(scheduling_, loops_.contraction(), run, run, run.pixelAfter(band));
  }

  // The stages share the scratch memory for packing, so each band packs anew.
  void cover(const Band& band, const PrefetchRanges&) override {
    loops_.packWeights(0);
    loops_.run().forPartsOf(scheduling_.builder, band, [&](const PixelRun::Part& part) {
      loops_.emit(part.outer, 0, part.begin, part.end);
    });
  }

 private:
  Scheduling& scheduling_;
  InnerProductLoops loops_;
};

}  // namespace

std::unique_ptr<ChainStage> innerProductStage(Scheduling& scheduling,
                                              const InnerProductPlan& plan) {
  return std::make_unique<InnerProductStage>(scheduling, plan);
}

// A task is a few tiles of one row. The last of a row also has the remainder, which is shorter.
DimExpr scheduleInnerProducts(Scheduling& scheduling, const InnerProductPlan& plan) {
  constexpr int64_t kTilesInTask = 4, kManyPixels = 8192;
  loop::Builder& builder = scheduling.builder;
  InnerProductLoops loops(scheduling, plan, /*isInChain=*/false);
  const PixelRun& run = loops.run();
  const int64_t pixelsInTask = kTilesInTask * plan.pixels;
  const DimExpr tasksInRow = max(floorDiv(run.length, pixelsInTask), 1);
  Dims extents = extentsOf(run.outerAxes);
  extents.insert(extents.begin(), loops.contraction().groups);
  extents.push_back(tasksInRow);

  const loop::Ref packed = builder.variable(builder.index(-1));
  const DimExpr tasks = builder.forTaskRuns(extents, [&](const Dims& task, DimExpr endTask) {
    const Point outer = run.outerPoint({task.begin() + 1, task.end()});
    const DimExpr weights = builder.name(loops.weightOffset(outer, task[0]));
    builder.when(notEqual(builder.name(builder.get(packed), {-1, Range::kNoMax}), weights), [&] {
      loops.packWeights(weights);
      builder.set(packed, builder.index(weights));
    });
    if (tasksInRow == 1) return loops.emit(outer, task[0], 0, run.length);
    const DimExpr isLast = max(endTask + 1 - tasksInRow, 0);
    const DimExpr end = max(min(endTask * pixelsInTask, run.length), isLast * run.length);
    loops.emit(outer, task[0], builder.name(task.back() * pixelsInTask), builder.name(end));
  });
  // Each call packs the weights, so among few pixels a thread should make only one.
  const DimExpr pixels = product(extentsOf(loops.contraction().pixelAxes));
  builder.setGrain(max(tasks * (1 - min(floorDiv(pixels, kManyPixels), 1)), 1));
  return tasks;
}

}  // namespace pirc::cpu
