#include "codegen/cpu/depthwise/schedule_depthwise.h"

#include "codegen/cpu/contraction/prefetching.h"
#include "codegen/cpu/depthwise/depthwise_loops.h"

namespace pirc::cpu {
namespace {

class DepthwiseStage : public ChainStage {
 public:
  explicit DepthwiseStage(Scheduling& scheduling)
      : builder_(scheduling.builder), loops_(scheduling) {}

  int64_t prefetchTime() const override { return 0; }

  PrefetchRanges rangesAfter(const Band& band) override {
    return {depthwiseInputFrom(builder_, loops_.contraction(), band.image, band.nextRow,
                               band.nextColumn)};
  }

  void cover(const Band& band, const PrefetchRanges&) override {
    const std::vector<Axis>& axes = loops_.contraction().pixelAxes;
    builder_.loop(0, loops_.panels(), 1, [&](DimExpr panel) {
      loops_.emit(panel, [&](const DepthwiseLoops::RowBody& body) {
        band.forRows(builder_, [&](DimExpr row, DimExpr begin, DimExpr end) {
          body(Point().at(axes[0].index, band.image).at(axes[1].index, row), begin, end);
        });
      });
    });
  }

 private:
  loop::Builder& builder_;
  DepthwiseLoops loops_;
};

}  // namespace

bool isDepthwiseOfBytes(const Scheduling& scheduling) {
  return DepthwiseLoops::accepts(scheduling);
}

// A task is one panel of a few short rows, or of a part of a long one.
DimExpr scheduleDepthwise(Scheduling& scheduling) {
  constexpr int64_t kFewestPixels = 128, kMostColumns = 768;
  loop::Builder& builder = scheduling.builder;
  DepthwiseLoops loops(scheduling);
  const std::span<const Axis> axes = loops.contraction().pixelAxes;
  const std::span<const Axis> outerAxes = axes.first(axes.size() - 2);
  const Axis& down = axes[outerAxes.size()];
  const DimExpr width = axes.back().extent;
  const DimExpr rows = floorDiv(kFewestPixels, max(width, 1)) + 1;
  Dims extents = extentsOf(outerAxes);
  extents.insert(extents.end(),
                 {ceilDiv(down.extent, rows), ceilDiv(width, kMostColumns), loops.panels()});
  return builder.forTasks(extents, [&](const Dims& task) {
    const std::span<const DimExpr> inner = std::span(task).subspan(outerAxes.size());
    const DimExpr top = inner[0] * rows, left = inner[1] * kMostColumns, panel = inner[2];
    loops.emit(panel, [&](const DepthwiseLoops::RowBody& body) {
      builder.loop(top, builder.name(min(top + rows, down.extent)), 1, [&](DimExpr row) {
        body(Point().at(outerAxes, task).at(down.index, row), left,
             builder.name(min(left + kMostColumns, width)));
      });
    });
  });
}

std::unique_ptr<ChainStage> depthwiseStage(Scheduling& scheduling) {
  return std::make_unique<DepthwiseStage>(scheduling);
}

}  // namespace pirc::cpu
